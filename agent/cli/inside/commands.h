/* SPDX-License-Identifier: Apache-2.0 */
/* The commands of the `corpoclaw` in a sandbox. Each returns the process's exit status. */
#pragma once

int inside_mcp(int argc, char **argv);
int inside_phase(int argc, char **argv);
int inside_ssh_agent(int argc, char **argv);
int inside_token(int argc, char **argv);

/* Serves the SSH agent's socket in the background. Returns 0 or -errno. */
int inside_start_ssh_relay(void);
/* Becomes the command, or says why not and returns a shell's status for that. */
int inside_execute(char **words);
