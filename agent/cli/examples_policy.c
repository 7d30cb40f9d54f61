/* SPDX-License-Identifier: Apache-2.0 */
/* Examples for those who write policies. */
#include "agent/cli/examples.h"

const struct cli_example policy_examples[] = {
	{ "policy check", "Check a policy, and see the worst that it permits",
	  "corpoclaw policy check policy.yaml" },
	{ "policy check", "See what is left of it under the operator's ceiling",
	  "corpoclaw policy check policy.yaml --ceiling ceiling.yaml" },
	{ "policy explain", "May it reach this host?",
	  "corpoclaw policy explain policy.yaml --name pypi.org" },
	{ "policy explain", "May it change this file?",
	  "corpoclaw policy explain policy.yaml --file Makefile --write" },
	{ "policy diff", "Say what a change widens and narrows",
	  "corpoclaw policy diff old.yaml policy.yaml" },
	{ "policy apply", "Change a running sandbox's policy, with a minute's grace",
	  "corpoclaw policy apply policy.yaml --sandbox 3fa9 --grace 1m" },
	{ "policy compile", "Write what the kernel would be given",
	  "corpoclaw policy compile policy.yaml --output policy.image" },
	{ "policy import", "Convert a NetworkPolicy",
	  "corpoclaw policy import network-policy.yaml >policy.yaml" },
	{ "detect learn", "Learn what the policy named ci has done this week",
	  "sudo corpoclaw detect learn --since 7d ci >baseline.yaml" },
	{ "detect replay", "See what a policy's detectors would have found this week",
	  "sudo corpoclaw detect replay --since 7d policy.yaml" },
	{ "tools pin", "Pin the tools of a server, which runs confined meanwhile",
	  "corpoclaw tools pin --stdio -- corpoclaw run --profile offline -- ./server" },
	{ "tools pin", "Pin those of a saved answer to tools/list",
	  "corpoclaw tools pin tools.json" },
	{},
};
