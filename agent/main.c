/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/cli/cli.h"
#include "agent/cli/commands.h"

static const struct cli_command commands[] = {
	{ "run", command_run, "run a command in a sandbox, under a policy" },
	{ "ps", command_ps, "list running sandboxes" },
	{ "kill", command_kill, "end running sandboxes" },
	{ "lift", command_lift, "admit work again that `kill --bar` has barred" },
	{ "approve", command_approve, "see and answer what sandboxes wait to have approved" },
	{ "bundle", command_bundle, "sign policies for a fleet, and roll them out" },
	{ "policy", command_policy, "check, compile or question a policy" },
	{ "tools", command_tools, "pin the tools of an MCP server" },
	{ "tenant", command_tenant, "say which tenant and policies a pod or a user gets" },
	{ "token", command_token, "show, narrow, check or revoke a capability token" },
	{ "identity", command_identity, "print a sandbox's SVID, or the CAs to trust" },
	{ "pool", command_pool, "keep virtual machines ready for runs" },
	{ "pod", command_pod, "see and lift what keeps killed pods from starting again" },
	{ "events", command_events, "show what the log has recorded" },
	{ "detect", command_detect, "learn a baseline, or replay past runs under detectors" },
	{ "log", command_log, "verify the log, and prove what is in it" },
	{ "report", command_report, "write a page or an evidence bundle from the log" },
	{ "workspace", command_workspace, "review changes that were not written back" },
	{ "template", command_template, "build and check templates for virtual machines" },
	{ "sinks", command_sinks, "show how far the log has been shipped" },
	{ "metrics", command_metrics, "print the agent's metrics" },
	{ "health", command_health, "check the agent, its log and its sinks" },
	{ "cni", command_cni, "attach to the pods that containerd starts" },
	{ "doctor", command_doctor, "find out what this host can enforce" },
	{ "agent", command_agent, "run, reload or stop the host agent" },
	{ "node", command_node, "keep CorpoClaw on a Kubernetes node, from a pod" },
	{ "supervise", command_supervise, NULL },
	{ "feed", command_feed, NULL },
	{},
};

int main(int argc, char **argv)
{
	return cli_main(commands, argc, argv);
}
