/* SPDX-License-Identifier: Apache-2.0 */
#include <string.h>

#include "agent/attach/exec_relay.h"
#include "agent/cli/cli.h"
#include "agent/cli/commands.h"
#include "agent/cli/libcrypto/on_demand.h"
#include "agent/cli/top.h"

static const struct cli_command commands[] = {
	CLI_HEADING("Run agents"),
	{ "run", command_run, "run a command in a sandbox, under a policy" },
	{ "ps", command_ps, "list running sandboxes" },
	{ "top", command_top, "watch sandboxes, their flows and their verdicts" },
	{ "attach", command_attach, "come back to a sandbox that runs detached" },
	{ "exec", command_exec, "run a further command in a running sandbox" },
	{ "wait", command_wait, "wait for a sandbox to end, and exit with its status" },
	{ "approve", command_approve, "see and answer what sandboxes wait to have approved" },
	{ "phase", command_phase, "move a running sandbox on to its next phase" },
	{ "kill", command_kill, "end running sandboxes" },
	{ "state", command_state, "list and drop the logins and settings that runs have kept" },
	{ "workspace", command_workspace, "review changes that were not written back" },
	{ "token", command_token, "show, narrow, check or revoke a capability token" },
	CLI_HEADING("Write policies"),
	{ "policy", command_policy, "check, compile or question a policy" },
	{ "detect", command_detect, "learn a baseline, or replay past runs under detectors" },
	{ "profile", command_profile, "list and show the policies that come with CorpoClaw" },
	{ "tools", command_tools, "pin the tools of an MCP server" },
	CLI_HEADING("Read the record"),
	{ "events", command_events, "show what the log has recorded" },
	{ "report", command_report, "write a page or an evidence bundle from the log" },
	{ "log", command_log, "verify the log, and prove what is in it" },
	{ "attest", command_attest, "check a confidential machine's evidence" },
	{ "sinks", command_sinks, "show how far the log has been shipped" },
	CLI_HEADING("Keep a host"),
	{ "doctor", command_doctor, "find out what this host can enforce" },
	{ "agent", command_agent, "run, reload or stop the host agent" },
	{ "health", command_health, "check the agent, its log and its sinks" },
	{ "metrics", command_metrics, "print the agent's metrics" },
	{ "tenant", command_tenant, "say which tenant and policies a pod or a user gets" },
	{ "identity", command_identity, "print a sandbox's SVID, or the CAs to trust" },
	{ "keys", command_keys, "release secrets to attested guests, as a key broker" },
	{ "template", command_template, "build and check templates for virtual machines" },
	{ "model", command_model, "keep the weights that policies pin" },
	{ "pool", command_pool, "keep virtual machines ready for runs" },
	{ "gpu", command_gpu, "show the GPUs, and whether they can be lent" },
	CLI_HEADING("Keep a fleet or a cluster"),
	{ "bundle", command_bundle, "sign policies for a fleet, and roll them out" },
	{ "lift", command_lift, "admit work again that `kill --bar` has barred" },
	{ "cni", command_cni, "attach to the pods that containerd starts" },
	{ "pod", command_pod, "see and lift what keeps killed pods from starting again" },
	{ "node", command_node, "keep CorpoClaw on a Kubernetes node, from a pod" },
	{ "supervise", command_supervise, NULL },
	{ "relay-execs", command_relay_execs, NULL },
	{ "feed", command_feed, NULL },
	{},
};

int main(int argc, char **argv)
{
	/* Each sandbox has these two. Other commands may lose sight of the library on their way. */
	if (argc > 1 && (!strcmp(argv[1], "run") || !strcmp(argv[1], "supervise")))
		libcrypto_defer();
	else
		libcrypto_load();
	return cli_main(commands, argc, argv);
}
