/* SPDX-License-Identifier: Apache-2.0 */
/* The top-level commands. Each returns the process's exit status. */
#pragma once

int command_run(int argc, char **argv);
int command_attach(int argc, char **argv);
int command_wait(int argc, char **argv);
int command_exec(int argc, char **argv);
int command_ps(int argc, char **argv);
int command_kill(int argc, char **argv);
int command_lift(int argc, char **argv);
int command_approve(int argc, char **argv);
int command_bundle(int argc, char **argv);
int command_phase(int argc, char **argv);
int command_pod(int argc, char **argv);
int command_pool(int argc, char **argv);
int command_cni(int argc, char **argv);
int command_doctor(int argc, char **argv);
int command_gpu(int argc, char **argv);
int command_agent(int argc, char **argv);
int command_node(int argc, char **argv);
int command_detect(int argc, char **argv);
int command_events(int argc, char **argv);
int command_log(int argc, char **argv);
int command_report(int argc, char **argv);
int command_attest(int argc, char **argv);
int command_policy(int argc, char **argv);
int command_profile(int argc, char **argv);
int command_model(int argc, char **argv);
int command_state(int argc, char **argv);
int command_tools(int argc, char **argv);
int command_tenant(int argc, char **argv);
int command_token(int argc, char **argv);
int command_keys(int argc, char **argv);
int command_identity(int argc, char **argv);
int command_sinks(int argc, char **argv);
int command_metrics(int argc, char **argv);
int command_health(int argc, char **argv);
int command_template(int argc, char **argv);
int command_workspace(int argc, char **argv);
/* Not for users: the agent starts each supervisor this way. */
int command_supervise(int argc, char **argv);
/* Nor this: it is a sink's feeder. */
int command_feed(int argc, char **argv);
