/* SPDX-License-Identifier: Apache-2.0 */
/* `corpoclaw policy learn`. */
#include "agent/author/study.h"
#include "agent/cli/detect.h"
#include "agent/cli/policy.h"
#include "agent/loader/policy_files.h"
#include "base/alloc.h"
#include "base/strings.h"

#define RESULT_LABEL "the learned policy"

static const struct cli_parser parser = {
	.usage =
		"Usage: corpoclaw policy learn [OPTION]... >POLICY\n"
		"\n"
		"Prints the smallest policy that would have allowed past runs, such as those of\n"
		"`run --audit`, and flags its risky rules. Only root reads the log; anyone can "
		"learn\n"
		"from --events. Exits with 1 if no run matches.\n"
		"\n" DETECT_USAGE "  --policy-name NAME  only the runs of policies with this name\n"
		"  --profile NAME  extend it, and print only what it lacks; may be repeated\n"
		"  --policy FILE  the same for a file\n"
		"  --programs     also exec.allow, from the programs that ran\n"
		"  --requests     also the broker's 'requests', from those that passed it\n"
		"  --refused      also grant what was refused, such as private addresses\n",
	.options =
		(const struct option[]){
			LOG_FILTER_OPTIONS,
			{ "events", required_argument, NULL, 'e' },
			{ "policy-name", required_argument, NULL, 'n' },
			{ "profile", required_argument, NULL, 'P' },
			{ "policy", required_argument, NULL, 'p' },
			{ "programs", no_argument, NULL, 'x' },
			{ "requests", no_argument, NULL, 'r' },
			{ "refused", no_argument, NULL, 'R' },
			{},
		},
};

struct lesson_plan {
	struct detect_options source;
	struct strings extends; /* the profiles, and then the file */
	const char *path;
};

static void lesson_plan_free(struct lesson_plan *plan)
{
	strings_free(&plan->extends);
}

static int parse_options(struct lesson_plan *plan, struct study *study, int argc, char **argv)
{
	const struct log_filter *filter = &plan->source.filter;

	for (int option; (option = cli_next_option(&parser, argc, argv)) >= 0;) {
		study->with_programs |= option == 'x';
		study->with_requests |= option == 'r';
		study->with_refused |= option == 'R';
		if (option == 'p' && plan->path)
			return cli_fail(EXIT_BAD_INPUT, "--policy is given twice");
		if (option == 'p')
			plan->path = optarg;
		else if (option == 'P')
			strings_add(&plan->extends, xstrdup(optarg));
		else if (option == 'e')
			plan->source.events = optarg;
		else if (option == 'n')
			study->policy_name = optarg;
		else if (cli_filter_option(&plan->source.filter, option, optarg))
			return EXIT_BAD_INPUT;
	}
	if (optind < argc)
		return cli_fail(
			EXIT_BAD_INPUT,
			"unexpected '%s'; give a run with --sandbox, or a base with --policy",
			argv[optind]);
	/* The whole log has everybody's runs, and every attack that was ever audited. */
	if (!plan->source.events && !study->policy_name && !filter->sandbox && !filter->task &&
	    !filter->tenant && !filter->since_ns)
		return cli_fail(EXIT_BAD_INPUT, "say which runs to learn from: --task, --sandbox, "
		                                "--tenant, --policy-name, --since or --events");
	return 0;
}

static int read_result(void *context, const char *path, struct buffer *out)
{
	const struct buffer *text = context;

	if (strcmp(path, RESULT_LABEL) != 0)
		return policy_files_read(NULL, path, out);
	buffer_append(out, text->data, text->size);
	return 0;
}

/* It is printed even if it does not compile, since a small edit may mend it. */
static int print_result(const struct study *study)
{
	struct policy_loader loader = policy_files_loader();
	_cleanup_(policy_freep) struct policy *policy = NULL;
	_cleanup_buffer_ struct buffer text = {};
	size_t risks = study_write(study, &text);
	struct error err;

	fputs(text.data, stdout);
	fflush(stdout);
	if (risks)
		cli_fail(0, "risks to weigh: %zu; look for RISK in the policy", risks);
	if (study->lost || study->untracked || study->unfinished || json_object_size(study->killed))
		cli_fail(0, "these runs do not show all that is needed; look for INCOMPLETE");
	loader.read = read_result;
	loader.context = &text;
	if (policy_compile(&loader, RESULT_LABEL, NULL, &policy, &err) < 0)
		return cli_fail(EXIT_CHECK_FAILED, "it needs an edit: %s", err.message);
	return EXIT_SUCCESS;
}

int command_policy_learn(int argc, char **argv)
{
	const struct policy_loader loader = policy_files_loader();
	_cleanup_(lesson_plan_free) struct lesson_plan plan = {};
	_cleanup_(policy_freep) struct policy *base = NULL;
	_cleanup_(study_free) struct study study = {};
	const struct run_reader reader = study_reader(&study);
	int status = parse_options(&plan, &study, argc, argv);
	struct error err;

	if (status)
		return status;
	if ((plan.path || plan.extends.count) &&
	    policy_compile(&loader, plan.path, strings_list(&plan.extends), &base, &err) < 0)
		return cli_fail_in_file(EXIT_BAD_INPUT, &err);
	if (plan.path)
		strings_add(&plan.extends,
		            xasprintf("%s%s", strchr(plan.path, '/') ? "" : "./", plan.path));
	study.base = base;
	study.extends = strings_list(&plan.extends);
	status = detect_read_runs(&plan.source, &reader);
	if (status && !plan.source.events && geteuid() != 0)
		cli_fail(0, "without sudo, ask the operator for the output of `corpoclaw events "
		            "--json --task ID`, and give it to --events");
	if (status)
		return status;
	if (!study.runs)
		return cli_fail(EXIT_CHECK_FAILED,
		                "no run matches; `corpoclaw events --type start` lists the runs");
	study_settle(&study);
	return print_result(&study);
}
