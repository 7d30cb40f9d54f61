/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/cli/policy.h"
#include "agent/loader/policy_files.h"
#include "base/alloc.h"
#include "base/text.h"
#include "policy-compiler/import/import.h"

static const struct option options[] = {
	{ "select", required_argument, NULL, 's' },
	{ "cluster-cidr", required_argument, NULL, 'c' },
	{ "allow-rest", no_argument, NULL, 'a' },
	{ "json", no_argument, NULL, 'j' },
	{},
};

static const struct cli_parser parser = {
	.usage =
		"Usage: corpoclaw policy import FILE [--select NAME] [--cluster-cidr RANGE]...\n"
		"                                    [--allow-rest] [--json]\n\n"
		"Converts NetworkPolicy, CiliumNetworkPolicy and Tetragon's TracingPolicy. Prints\n"
		"the policy, and on standard error each thing that was not carried over. FILE may\n"
		"be - for standard input. Exits with 1 when the source blocks something that the\n"
		"result does not.\n\n"
		"  --select NAME          the pods of this policy, where the file has several\n"
		"  --cluster-cidr RANGE   where pods, Services and nodes are; may be repeated\n"
		"  --allow-rest           also allow the connections that the source leaves open\n"
		"  --json                 print one JSON object\n",
	.options = options,
};

static void print_json(const struct import_result *result)
{
	json_t *notes = json_array();

	for (size_t i = 0; i < result->note_count; i++) {
		const struct import_note *note = &result->notes[i];

		json_array_append_new(notes, json_pack("{s:s, s:o, s:I, s:I, s:s}", "kind",
		                                       import_note_kind_name(note->kind), "file",
		                                       policy_json_text(note->place.file), "line",
		                                       (json_int_t)note->place.line, "column",
		                                       (json_int_t)note->place.column, "message",
		                                       note->message));
	}
	cli_print_json(json_pack("{s:b, s:s, s:s, s:o, s:b, s:o}", "valid", true, "policy",
	                         result->policy.data, "digest", result->digest, "pods",
	                         policy_json_text(result->pods), "weaker", result->weaker_count > 0,
	                         "notes", notes));
}

static void print_text(const char *path, const struct import_result *result)
{
	_cleanup_free_ char *file = text_escaped(path);

	fputs(result->policy.data, stdout);
	fflush(stdout);
	for (size_t i = 0; i < result->note_count; i++) {
		const struct import_note *note = &result->notes[i];

		fprintf(stderr, "%s:%u:%u: %s: %s\n", file, note->place.line, note->place.column,
		        import_note_kind_name(note->kind), note->message);
	}
}

int command_policy_import(int argc, char **argv)
{
	_cleanup_(import_result_free) struct import_result result = {};
	_cleanup_free_ const char **ranges = NULL;
	_cleanup_buffer_ struct buffer text = {};
	struct import_options chosen = {};
	bool json = false;
	const char *path;
	struct error err;
	int option, r;

	while ((option = cli_next_option(&parser, argc, argv)) != -1) {
		if (option == 's' && chosen.select)
			return cli_fail(EXIT_BAD_INPUT, "give one --select");
		if (option == 's')
			chosen.select = optarg;
		if (option == 'c')
			*ARRAY_PUSH(ranges, chosen.cluster_range_count) = optarg;
		chosen.allow_rest |= option == 'a';
		json |= option == 'j';
	}
	if (argc - optind != 1)
		return cli_fail(EXIT_BAD_INPUT, "policy import takes one file; join several with a "
		                                "line '---' between them");
	chosen.cluster_ranges = ranges;
	path = policy_operand_path(argv[optind]);
	r = policy_files_read(NULL, path, &text);
	r = r < 0 ? error_errno(&err, r, "%s: cannot read it", path)
	          : policy_import(path, &text, &chosen, &result, &err);
	if (r < 0)
		return policy_refuse_file(json, &err);
	if (json)
		print_json(&result);
	else
		print_text(path, &result);
	if (result.weaker_count)
		return cli_fail(
			EXIT_CHECK_FAILED,
			"the result is WEAKER than the original in %zu place%s; do not retire "
			"the original until each is dealt with",
			result.weaker_count, result.weaker_count == 1 ? "" : "s");
	return EXIT_SUCCESS;
}
