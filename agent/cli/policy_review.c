/* SPDX-License-Identifier: Apache-2.0 */
/* `policy diff`, and the part of `policy check` that says what a policy permits. */
#include <string.h>

#include "agent/cli/policy.h"
#include "base/text.h"
#include "policy-compiler/review/exposure.h"
#include "policy-compiler/review/gains.h"

#define EXPOSURE_LINES_MAX 50

static json_t *remarks_to_json(const struct remarks *remarks)
{
	json_t *list = json_array();

	for (const struct remark *at = remarks->items; at < remarks->items + remarks->count; at++)
		json_array_append_new(list, json_pack("{ss so so si}", "key", at->key, "text",
		                                      policy_json_text(at->text), "file",
		                                      policy_json_text(at->place.file), "line",
		                                      at->place.line));
	return list;
}

static void print_remarks(const char *heading, const struct remarks *remarks, size_t most,
                          bool with_places)
{
	if (remarks->count)
		printf("%s\n", heading);
	for (size_t i = 0; i < MIN(remarks->count, most); i++) {
		const struct remark *remark = &remarks->items[i];
		_cleanup_free_ char *text = text_escaped(remark->text);
		_cleanup_free_ char *file = text_escaped(remark->place.file ?: "");

		printf("  - %s", text);
		if (with_places && *file)
			printf(" (%s:%u)", file, remark->place.line);
		else if (with_places)
			printf(" (%s)", remark->key);
		printf("\n");
	}
	if (remarks->count > most)
		printf("  and %zu more, which --json lists\n", remarks->count - most);
}

static void print_warnings(const struct remarks *warnings)
{
	for (size_t i = 0; i < MIN(warnings->count, EXPOSURE_LINES_MAX); i++) {
		const struct remark *warning = &warnings->items[i];
		_cleanup_free_ char *file = text_escaped(warning->place.file ?: "-");
		_cleanup_free_ char *text = text_escaped(warning->text);

		fprintf(stderr, "%s:%u:%u: warning: %s\n", file, warning->place.line,
		        warning->place.column, text);
	}
	if (warnings->count > EXPOSURE_LINES_MAX)
		fprintf(stderr, "and %zu more warnings, which --json lists\n",
		        warnings->count - EXPOSURE_LINES_MAX);
}

size_t policy_tell_exposure(const struct policy *policy, json_t *answer)
{
	_cleanup_(exposure_free) struct exposure exposure = {};

	policy_find_exposure(policy, &exposure);
	if (answer) {
		json_object_set_new(answer, "reads", remarks_to_json(&exposure.reads));
		json_object_set_new(answer, "changes", remarks_to_json(&exposure.changes));
		json_object_set_new(answer, "sends", remarks_to_json(&exposure.sends));
		json_object_set_new(answer, "warnings", remarks_to_json(&exposure.warnings));
		return exposure.warnings.count;
	}
	print_remarks("At worst, a workload reads", &exposure.reads, EXPOSURE_LINES_MAX, false);
	print_remarks("changes", &exposure.changes, EXPOSURE_LINES_MAX, false);
	print_remarks("and sends all that it has read to", &exposure.sends, EXPOSURE_LINES_MAX,
	              false);
	if (!exposure.sends.count)
		printf("and sends nothing, but to its own output\n");
	fflush(stdout);
	print_warnings(&exposure.warnings);
	return exposure.warnings.count;
}

static int compare(const struct policy *old, const struct policy *new, bool json)
{
	_cleanup_remarks_ struct remarks widens = {}, narrows = {}, other = {};
	bool same = !strcmp(old->digest_text, new->digest_text);

	if (!same) {
		policy_list_gains(old, new, &widens);
		policy_list_gains(new, old, &narrows);
		policy_list_other_changes(old, new, &other);
	}
	if (json) {
		cli_print_json(
			json_pack("{ss ss so so so}", "old_digest", old->digest_text, "new_digest",
		                  new->digest_text, "widens", remarks_to_json(&widens), "narrows",
		                  remarks_to_json(&narrows), "other", remarks_to_json(&other)));
	} else {
		print_remarks("Widens. A workload can now", &widens, SIZE_MAX, true);
		print_remarks("Narrows. A workload can no longer", &narrows, SIZE_MAX, true);
		print_remarks("Neither widens nor narrows:", &other, SIZE_MAX, true);
		if (!widens.count && !narrows.count)
			printf(same ? "The two mean the same.\n" : "The two allow the same.\n");
	}
	return widens.count ? EXIT_CHECK_FAILED : EXIT_SUCCESS;
}

int command_policy_diff(int argc, char **argv)
{
	static const struct option options[] = { { "json", no_argument, NULL, 'j' },
		                                 CEILING_OPTION,
		                                 {} };
	static const struct cli_parser parser = {
		.usage = "Usage: corpoclaw policy diff OLD NEW [--ceiling FILE]... [--json]\n\n"
			 "Says what NEW widens and narrows, and exits with 1 if it widens "
			 "anything.\n"
			 "One of the files may be - for standard input.\n\n" CEILING_USAGE
			 "  --json           print one JSON object\n",
		.options = options,
	};
	_cleanup_(policy_freep) struct policy *old = NULL, *new = NULL;
	struct policy_request request = {};

	policy_request_take_options(&request, &parser, argc, argv);
	if (argc - optind != 2)
		return cli_fail(EXIT_BAD_INPUT, "policy diff takes two policy files; see --help");
	request.path = policy_operand_path(argv[optind]);
	if (policy_request_load(&request, &old) < 0)
		return EXIT_BAD_INPUT;
	request.path = policy_operand_path(argv[optind + 1]);
	if (policy_request_load(&request, &new) < 0)
		return EXIT_BAD_INPUT;
	return compare(old, new, request.json);
}
