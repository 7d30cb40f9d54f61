/* SPDX-License-Identifier: Apache-2.0 */
#include <inttypes.h>
#include <string.h>

#include "agent/audit/log_reader.h"
#include "agent/cli/commands.h"
#include "agent/cli/log_failure.h"
#include "base/text.h"

#define HEX_SIZE (2 * HASH_SIZE + 1)

static const char verify_usage[] =
	"Usage: corpoclaw log verify [--head HASH] [--json]\n"
	"\n"
	"Checks every record and link of the log, and names the first bad record.\n"
	"\n"
	"  --head HASH   also require the record that an earlier check printed as the head\n"
	"  --json        the result as one JSON object\n"
	"\n"
	"The log is not signed. Whoever can write its files can rewrite it from any record on, or\n"
	"cut off its end. Only a head that you kept elsewhere shows that.\n";

struct verification {
	const char *wanted_head;
	uint64_t wanted_head_sequence; /* 0 until it is found */
	const char *status;
	struct chain_head head;
	uint64_t torn_size;
	uint64_t bad_record, bad_segment, bad_offset;
	struct error problem;
};

static int read_through(struct verification *result, struct log_reader *reader)
{
	const Corpoclaw__Record *record;
	char hex[HEX_SIZE];
	int r;

	while ((r = log_reader_next(reader, &record, &result->problem)) > 0) {
		if (!result->wanted_head || result->wanted_head_sequence)
			continue;
		text_hex(hex, reader->chain.head.hash, HASH_SIZE);
		if (!strcasecmp(hex, result->wanted_head))
			result->wanted_head_sequence = record->sequence;
	}
	result->head = reader->chain.head;
	if (r == 0 && !reader->segment)
		r = error_set(&result->problem, EBADMSG,
		              "%s/" LOG_FOLDER ": record 1: every segment is missing",
		              cli_state_dir());
	if (r == -EBADMSG) {
		result->bad_record = result->head.sequence + 1;
		result->bad_segment = reader->segment;
		result->bad_offset = reader->frames.offset;
	} else if (r == 0) {
		result->torn_size = log_reader_torn_size(reader);
	}
	return r;
}

/* Sets result->status unless the log could not be read. Returns the exit status. */
static int verify(struct verification *result)
{
	_cleanup_(log_reader_closep) struct log_reader *reader = NULL;
	int r = log_reader_open(cli_state_dir(), LOG_FROM_FIRST_RECORD, &reader, &result->problem);

	if (r == -ENOENT) {
		result->status = "absent";
		error_format(&result->problem, 0,
		             "there is no log in %s; check --state-dir or CORPOCLAW_STATE_DIR",
		             cli_state_dir());
		return result->wanted_head ? EXIT_CHECK_FAILED : EXIT_BAD_INPUT;
	}
	r = r ?: read_through(result, reader);
	if (r == -EBADMSG) {
		result->status = "damaged";
		return EXIT_CHECK_FAILED;
	}
	if (r < 0)
		return cli_fail_reading_log(r, &result->problem);
	if (result->wanted_head && !result->wanted_head_sequence) {
		result->status = "head-missing";
		error_format(&result->problem, 0,
		             "no record has the hash %s: the log was cut off or rewritten, or this "
		             "is another log",
		             result->wanted_head);
		return EXIT_CHECK_FAILED;
	}
	result->status = result->torn_size ? "torn" : "intact";
	return EXIT_SUCCESS;
}

static void set_number(json_t *object, const char *key, uint64_t number)
{
	json_object_set_new(object, key, json_integer((json_int_t)number));
}

static void print_json(const struct verification *result, const char *head, bool ok)
{
	json_t *object = json_pack("{sb ss ss}", "ok", ok, "status", result->status, "head", head);
	_cleanup_buffer_ struct buffer problem = {};

	set_number(object, "records", result->head.sequence);
	if (result->torn_size)
		set_number(object, "torn_bytes", result->torn_size);
	if (result->wanted_head_sequence)
		set_number(object, "head_found_at", result->wanted_head_sequence);
	if (result->bad_record)
		set_number(object, "first_bad_record", result->bad_record);
	if (result->bad_segment) {
		json_object_set_new(object, "segment",
		                    json_string(segment_name(result->bad_segment).text));
		set_number(object, "offset", result->bad_offset);
	}
	if (!ok) {
		text_escape_message(&problem, result->problem.message);
		json_object_set_new(object, "error", json_string(problem.data));
	}
	cli_print_json(object);
}

static void print_success(const struct verification *result, const char *head)
{
	printf("ok: %" PRIu64 " record%s, head %s\n", result->head.sequence,
	       result->head.sequence == 1 ? "" : "s", head);
	if (result->torn_size)
		printf("A torn tail of %" PRIu64 " bytes follows, as a crash leaves one. The agent "
		       "cuts it off at its next start, and logs that.\n",
		       result->torn_size);
	if (result->wanted_head)
		printf("The given head is record %" PRIu64 "; nothing up to it has changed.\n",
		       result->wanted_head_sequence);
	else
		puts("The log is not signed: to detect a later rewrite or a cut-off end, keep this "
		     "head elsewhere and pass it to --head.");
}

static bool is_hash(const char *text)
{
	return strlen(text) == HEX_SIZE - 1 && !text[strspn(text, "0123456789abcdefABCDEF")];
}

static int command_verify(int argc, char **argv)
{
	static const struct option options[] = {
		{ "json", no_argument, NULL, 'j' },
		{ "head", required_argument, NULL, 'd' },
		{},
	};
	const struct cli_parser parser = { .usage = verify_usage, .options = options };
	struct verification result = {};
	char head[HEX_SIZE];
	bool json = false;
	int status;

	for (int option; (option = cli_next_option(&parser, argc, argv)) >= 0;) {
		if (option == 'j')
			json = true;
		else
			result.wanted_head = optarg;
	}
	if (optind < argc)
		return cli_fail(EXIT_BAD_INPUT,
		                "unexpected '%s'; for another log, use --state-dir DIR",
		                argv[optind]);
	if (result.wanted_head && !is_hash(result.wanted_head))
		return cli_fail(EXIT_BAD_INPUT,
		                "--head takes the 64 hex digits of an earlier head");
	/* An empty log's head, which every log continues. */
	if (result.wanted_head && !result.wanted_head[strspn(result.wanted_head, "0")])
		result.wanted_head = NULL;

	status = verify(&result);
	if (!result.status)
		return status;
	text_hex(head, result.head.hash, HASH_SIZE);
	if (json)
		print_json(&result, head, status == EXIT_SUCCESS);
	else if (status == EXIT_SUCCESS)
		print_success(&result, head);
	else
		cli_fail(status, "%s%s", result.bad_record ? "the log is damaged: " : "",
		         result.problem.message);
	return status;
}

int command_log(int argc, char **argv)
{
	static const struct cli_command commands[] = {
		{ "verify", command_verify, "check that no record was changed, removed or moved" },
		{},
	};

	return cli_dispatch("corpoclaw log", commands, argc, argv);
}
