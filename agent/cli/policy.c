/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/cli/policy.h"

#include <string.h>

#include "agent/cli/commands.h"
#include "agent/loader/policy_files.h"
#include "agent/sandbox/bounds.h"
#include "base/json_text.h"
#include "base/text.h"

int policy_request_take_options(struct policy_request *request, const struct cli_parser *parser,
                                int argc, char **argv)
{
	int option;

	while ((option = cli_next_option(parser, argc, argv)) == 'j' || option == 'P' ||
	       option == 'C') {
		if (option == 'j')
			request->json = true;
		else if (option == 'C' && request->ceiling_count == CEILINGS_MAX)
			exit(cli_fail(EXIT_BAD_INPUT, "give at most %d of --ceiling",
			              CEILINGS_MAX));
		else if (option == 'C')
			request->ceilings[request->ceiling_count++] = optarg;
		else if (request->profile_count == PROFILES_MAX)
			exit(cli_fail(EXIT_BAD_INPUT, "give at most %d of --profile",
			              PROFILES_MAX));
		else
			request->profiles[request->profile_count++] = optarg;
	}
	return option;
}

const char *policy_operand_path(const char *operand)
{
	return strcmp(operand, "-") ? operand : "/dev/stdin";
}

int policy_request_next(struct policy_request *request, const struct cli_parser *parser, int argc,
                        char **argv)
{
	int option = policy_request_take_options(request, parser, argc, argv);

	if (option != -1)
		return option;
	if (argc - optind > 1 || (optind == argc && !request->profile_count))
		exit(cli_fail(EXIT_BAD_INPUT, "policy %s takes one policy file; see --help",
		              argv[0]));
	if (optind < argc)
		request->path = policy_operand_path(argv[optind]);
	return -1;
}

json_t *policy_json_text(const char *text)
{
	return text && *text ? json_verbatim(text) : json_null();
}

int policy_refuse_file(bool json, const struct error *err)
{
	if (json)
		cli_print_json(json_pack("{s:b, s:o}", "valid", false, "error",
		                         policy_json_text(err->message)));
	return cli_fail_in_file(EXIT_BAD_INPUT, err);
}

int policy_request_load(const struct policy_request *request, struct policy **out)
{
	struct policy_loader loader = policy_files_loader();
	struct error err;
	int r = policy_compile(&loader, request->path, request->profiles, out, &err);

	for (size_t i = 0; !r && i < request->ceiling_count; i++) {
		const char *path = request->ceilings[i];
		struct policy *bound = NULL;

		r = policy_compile(&loader, path, NULL, &bound, &err)
		            ?: policy_intersect(out, bound,
		                                request->ceiling_count > 1 ? path : "the ceiling",
		                                &err);
	}
	if (r)
		policy_refuse_file(request->json, &err);
	return r;
}

json_t *policy_cuts_json(const struct policy *policy)
{
	_cleanup_(bounds_record_free) struct bounds_record record = {};

	bounds_record_make(policy, &record);
	return json_texts(record.cuts.items, record.cuts.count);
}

static void print_cuts(const struct policy *policy)
{
	_cleanup_(bounds_record_free) struct bounds_record record = {};
	size_t total = 0;

	bounds_record_make(policy, &record);
	for (size_t i = 0; i < record.cuts.count; i++)
		printf("cut by %s\n", record.cuts.items[i]);
	for (size_t i = 0; i < record.bound_count; i++)
		total += record.bounds[i]->cut_count;
	if (total > record.cuts.count)
		printf("and %zu more\n", total - record.cuts.count);
}

/* It may come from a file that the policy extends, and that its reader never opens. */
static void point_out_privilege(const struct policy_place *place)
{
	_cleanup_free_ char *file = text_escaped(place->file);

	fprintf(stderr, "%s:%u:%u: note: the command is the real root of its microVM\n", file,
	        place->line, place->column);
}

/* These two return the number of warnings. */
static size_t print_check(const struct policy *policy)
{
	printf("valid: %s\n", policy->digest_text);
	print_cuts(policy);
	if (policy->privileged)
		point_out_privilege(&policy->privileged_place);
	return policy_tell_exposure(policy, NULL);
}

static size_t print_check_as_json(const struct policy *policy)
{
	json_t *answer = json_pack("{s:s, s:b, s:o, s:I, s:b, s:o}", "digest", policy->digest_text,
	                           "valid", true, "name", policy_json_text(policy->name),
	                           "egress_rules", (json_int_t)policy->egress_count, "privileged",
	                           policy->privileged, "cuts", policy_cuts_json(policy));
	size_t warnings = policy_tell_exposure(policy, answer);

	cli_print_json(answer);
	return warnings;
}

static int command_policy_check(int argc, char **argv)
{
	static const struct option options[] = {
		POLICY_OPTIONS, CEILING_OPTION, { "strict", no_argument, NULL, 's' }, {}
	};
	static const struct cli_parser parser = {
		.usage = "Usage: corpoclaw policy check FILE [--ceiling FILE]... [--strict] "
			 "[--json]\n\n"
			 "Checks a policy, and prints the digest of its meaning and the worst that "
			 "it\n"
			 "permits. FILE may be - for standard input. Exits with 1 when the policy "
			 "is\n"
			 "not valid.\n\n"
			 "  --strict         exit with 1 after a warning too\n" CEILING_USAGE
				 POLICY_USAGE,
		.options = options,
	};
	_cleanup_(policy_freep) struct policy *policy = NULL;
	struct policy_request request = {};
	bool strict = false;
	size_t warnings;
	int r;

	while (policy_request_next(&request, &parser, argc, argv) != -1)
		strict = true;
	r = policy_request_load(&request, &policy);
	if (r < 0)
		return r == -EINVAL ? EXIT_CHECK_FAILED : EXIT_BAD_INPUT;
	warnings = request.json ? print_check_as_json(policy) : print_check(policy);
	return strict && warnings ? EXIT_CHECK_FAILED : EXIT_SUCCESS;
}

int command_policy(int argc, char **argv)
{
	static const struct cli_command commands[] = {
		{ "check", command_policy_check,
		  "check a policy, and say the worst that it permits" },
		{ "diff", command_policy_diff, "say what a change widens and narrows" },
		{ "explain", command_policy_explain,
		  "say what a policy does with a connection or a file" },
		{ "learn", command_policy_learn, "write a policy from audited runs" },
		{ "test", command_policy_test, "check expectations, or replay past runs" },
		{ "compile", command_policy_compile, "write the images of the kernel's maps" },
		{ "import", command_policy_import,
		  "convert a policy of Kubernetes, Cilium or Tetragon" },
		{ "apply", command_policy_apply, "change the policy of a running sandbox" },
		{},
	};

	return cli_dispatch("corpoclaw policy", commands, argc, argv);
}
