/* SPDX-License-Identifier: Apache-2.0 */
/* `corpoclaw policy test`. */
#include "agent/cli/policy_test.h"

#include "agent/cli/policy.h"
#include "base/alloc.h"

static const struct cli_parser parser = {
	.usage = "Usage: corpoclaw policy test FILE [OPTION]...\n"
		 "       corpoclaw policy test FILE --replay [--since TIME] [OPTION]...\n"
		 "\n"
		 "Checks the expectations beside a policy: those of policy.yaml are in\n"
		 "policy.test.yaml. Nothing is resolved or sent. With --replay, it judges past "
		 "runs\n"
		 "by the policy instead. Exits with 1 if an expectation fails, or if the policy "
		 "would\n"
		 "have killed a run or denied what it did.\n"
		 "\n"
		 "  --tests FILE     the expectations, if they are elsewhere\n"
		 "  --workspace DIR  for tests of files; default: the current folder\n"
		 "  --junit FILE     also write the results there, as JUnit "
		 "XML\n" CEILING_USAGE POLICY_USAGE "\n"
		 "  --replay       the runs of policies with FILE's name, or all if it has none\n"
		 "  --policy-name NAME  those with this name instead\n"
		 "  --any-policy   those of every policy\n" DETECT_USAGE,
	.options =
		(const struct option[]){
			POLICY_OPTIONS,
			CEILING_OPTION,
			LOG_FILTER_OPTIONS,
			{ "tests", required_argument, NULL, 't' },
			{ "workspace", required_argument, NULL, 'w' },
			{ "junit", required_argument, NULL, 'x' },
			{ "replay", no_argument, NULL, 'r' },
			{ "policy-name", required_argument, NULL, 'n' },
			{ "any-policy", no_argument, NULL, 'a' },
			{ "events", required_argument, NULL, 'e' },
			{},
		},
};

static int parse_options(struct policy_request *request, struct test_options *out, int argc,
                         char **argv)
{
	const char **const texts[UINT8_MAX] = {
		['t'] = &out->tests,       ['w'] = &out->workspace,     ['x'] = &out->junit,
		['n'] = &out->policy_name, ['e'] = &out->source.events,
	};
	bool picks_runs = false;

	for (int option; (option = policy_request_next(request, &parser, argc, argv)) != -1;) {
		picks_runs |= !strchr("twx", option);
		out->replay |= option == 'r';
		out->any_policy |= option == 'a';
		if (texts[option])
			*texts[option] = optarg;
		else if (cli_filter_option(&out->source.filter, option, optarg))
			return EXIT_BAD_INPUT;
	}
	out->json = request->json;
	if (picks_runs && !out->replay)
		return cli_fail(EXIT_BAD_INPUT, "the options that pick runs go with --replay");
	if (out->replay && (out->tests || out->workspace || out->junit))
		return cli_fail(EXIT_BAD_INPUT,
		                "--tests, --workspace and --junit do not go with --replay");
	if (out->any_policy && out->policy_name)
		return cli_fail(EXIT_BAD_INPUT, "give --any-policy or --policy-name, not both");
	if (!out->replay && !out->tests && (!request->path || !strcmp(request->path, "/dev/stdin")))
		return cli_fail(EXIT_BAD_INPUT,
		                "say where the expectations are, with --tests FILE");
	return 0;
}

/* policy.yaml has policy.test.yaml. */
static char *path_beside(const char *path)
{
	const char *name = strrchr(path, '/') ?: path, *dot = strrchr(name, '.');

	return dot ? xasprintf("%.*s.test%s", (int)(dot - path), path, dot)
	           : xasprintf("%s.test.yaml", path);
}

int command_policy_test(int argc, char **argv)
{
	_cleanup_(policy_freep) struct policy *policy = NULL;
	struct policy_request request = {};
	struct test_options options = {};
	_cleanup_free_ char *beside = NULL;
	int status = parse_options(&request, &options, argc, argv);

	if (status)
		return status;
	if (policy_request_load(&request, &policy) < 0)
		return EXIT_BAD_INPUT;
	if (options.replay)
		return policy_test_replay(policy, &options);
	if (!options.tests)
		options.tests = beside = path_beside(request.path);
	return policy_test_expectations(policy, &options);
}
