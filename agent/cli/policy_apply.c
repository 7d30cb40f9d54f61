/* SPDX-License-Identifier: Apache-2.0 */
/* `corpoclaw policy apply`. */
#include <string.h>

#include "agent/cli/ask.h"
#include "agent/cli/policy.h"
#include "agent/loader/policy_input.h"
#include "evidence/event_json.h"
#include "policy-compiler/values.h"

#define DEFAULT_GRACE_MS 30000

static const struct option options[] = {
	POLICY_OPTIONS,
	{ "sandbox", required_argument, NULL, 's' },
	{ "grace", required_argument, NULL, 'g' },
	{},
};

static const struct cli_parser parser = {
	.usage = "Usage: corpoclaw policy apply FILE --sandbox ID [--grace TIME] [--json]\n"
		 "\n"
		 "Gives a running sandbox this policy, and cuts the connections that it forbids.\n"
		 "It may differ from the sandbox's own in egress and limits.time; otherwise "
		 "nothing\n"
		 "changes, and the exit status is 1.\n"
		 "\n"
		 "  --sandbox ID     the sandbox, or the start of its id\n"
		 "  --grace TIME     how long what was allowed is denied without a kill; 30s, or "
		 "0\n" POLICY_USAGE,
	.options = options,
};

static void print_change(const Corpoclaw__PolicyChange *change)
{
	for (size_t i = 0; i < change->n_removed; i++)
		printf("- %s\n", change->removed[i]);
	for (size_t i = 0; i < change->n_added; i++)
		printf("+ %s\n", change->added[i]);
	if (change->unlisted)
		printf("and %u more\n", change->unlisted);
	for (size_t i = 0; i < change->n_cuts; i++)
		printf("cut by %s\n", change->cuts[i]);
	printf("applied %s; connections cut: %u\n", change->policy_digest, change->connections_cut);
}

int command_policy_apply(int argc, char **argv)
{
	static Corpoclaw__PolicyInput input = CORPOCLAW__POLICY_INPUT__INIT;
	Corpoclaw__ApplyRequest apply = CORPOCLAW__APPLY_REQUEST__INIT;
	_cleanup_(policy_freep) struct policy *policy = NULL;
	_cleanup_message_ Corpoclaw__Reply *reply = NULL;
	static struct policy_request given;
	struct error err;
	int option, r;

	apply.grace_ms = DEFAULT_GRACE_MS;
	while ((option = policy_request_next(&given, &parser, argc, argv)) != -1) {
		if (option == 's')
			apply.sandbox = optarg;
		else if (!strcmp(optarg, "0") || !strcmp(optarg, "0s"))
			apply.grace_ms = 0;
		else if (policy_parse_duration(optarg, &apply.grace_ms, &err) < 0)
			return cli_fail(EXIT_BAD_INPUT, "--grace: %s", err.message);
	}
	if (!*apply.sandbox)
		return cli_fail(EXIT_BAD_INPUT,
		                "say which sandbox, with --sandbox ID; `corpoclaw ps` lists them");

	input.path = (char *)(given.path ?: "");
	input.profiles = (char **)given.profiles;
	input.n_profiles = given.profile_count;
	if (policy_input_gather(&input, &policy, &err) < 0)
		return cli_fail_in_file(EXIT_BAD_INPUT, &err);
	apply.policy = &input;
	r = cli_ask(CLIENT_START_IF_LOG, AGENT_REQUEST(APPLY, .apply = &apply), &reply, &err);
	if (r < 0)
		return cli_fail(EXIT_CHECK_FAILED, "%s", err.message);

	if (given.json)
		cli_print_json(message_to_json(&reply->applied->base));
	else
		print_change(reply->applied);
	return EXIT_SUCCESS;
}
