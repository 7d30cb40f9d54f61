/* SPDX-License-Identifier: Apache-2.0 */
#include <inttypes.h>

#include "agent/cli/log.h"
#include "agent/cli/log_kafka.h"
#include "agent/store/index.h"
#include "agent/verify/verify.h"
#include "base/status_line.h"

static const struct cli_parser parser = {
	.usage = "Usage: corpoclaw log verify [--key FILE] [--checkpoint FILE]... [--index] "
		 "[--json]\n"
		 "       corpoclaw log verify --proof FILE --key FILE [--checkpoint FILE]... "
		 "[--json]\n"
		 "       corpoclaw log verify --kafka --help\n"
		 "\n"
		 "Checks every record, link and checkpoint of the log, and names the first bad "
		 "record.\n"
		 "\n"
		 "  --key FILE          the public keys to believe; without it, the one beside the "
		 "log\n"
		 "  --checkpoint FILE   one that was kept off this host; the log must continue it\n"
		 "  --head HASH         the same for the head that an earlier check printed\n"
		 "  --proof FILE        check this output of `log prove` or `log export`, and no "
		 "log\n"
		 "  --index             also check that the index hides no record from a query\n"
		 "  --json              the result as one JSON object\n"
		 "\n"
		 "Root can use the signing key, so only a checkpoint kept elsewhere shows root's "
		 "changes.\n",
	.options = (const struct option[]){ { "json", no_argument, NULL, 'j' },
	                                    { "index", no_argument, NULL, 'i' },
	                                    { "key", required_argument, NULL, 'k' },
	                                    { "checkpoint", required_argument, NULL, 'c' },
	                                    { "proof", required_argument, NULL, 'p' },
	                                    { "head", required_argument, NULL, 'd' },
	                                    {} },
};

struct request {
	struct verify_basis basis;
	struct hash head;
	const char *proof;
	bool json, index;
};

static void request_free(struct request *request)
{
	verify_basis_free(&request->basis);
}

static int parse_head(struct request *request, const char *text)
{
	if (strlen(text) != 2 * (size_t)HASH_SIZE || text[strspn(text, "0123456789abcdefABCDEF")])
		return cli_fail(EXIT_BAD_INPUT,
		                "--head takes the 64 hex digits of an earlier head");
	for (size_t i = 0; i < HASH_SIZE; i++)
		request->head.bytes[i] =
			strtoul((char[]){ text[2 * i], text[2 * i + 1], 0 }, NULL, 16);
	/* All zeros is an empty log's head, which every log continues. */
	request->basis.head = text[strspn(text, "0")] ? &request->head : NULL;
	return 0;
}

static int parse_options(struct request *request, int argc, char **argv)
{
	struct error err;

	for (int option; (option = cli_next_option(&parser, argc, argv)) >= 0;) {
		if (option == 'j')
			request->json = true;
		request->index |= option == 'i';
		if (option == 'p')
			request->proof = optarg;
		if (option == 'd' && parse_head(request, optarg))
			return EXIT_BAD_INPUT;
		if ((option == 'k' && verify_basis_add_key(&request->basis, optarg, &err) < 0) ||
		    (option == 'c' &&
		     verify_basis_add_checkpoint(&request->basis, optarg, &err) < 0))
			return cli_fail_in_file(EXIT_BAD_INPUT, &err);
	}
	if (optind < argc)
		return cli_fail(EXIT_BAD_INPUT,
		                "unexpected '%s'; for another log, use --state-dir DIR",
		                argv[optind]);
	return 0;
}

static const char *plural(uint64_t count)
{
	return count == 1 ? "" : "s";
}

static void print_success(const struct verification *result, const struct verify_basis *basis)
{
	printf("ok: %" PRIu64 " record%s, head %s\n", result->head.sequence,
	       plural(result->head.sequence), hash_hex(&result->head.hash).text);
	if (!basis->trust.count)
		puts("There is no key to check it with, so the log counts as not signed.");
	else if (result->unsigned_events)
		printf("Signed up to record %" PRIu64 ". %" PRIu64
		       " later event%s not signed yet.\n",
		       result->signed_records, result->unsigned_events,
		       result->unsigned_events == 1 ? " is" : "s are");
	else
		puts("Every event is signed.");
	if (result->first_record > 1)
		printf("Records 1 to %" PRIu64 " have expired, as the log itself says.\n",
		       result->first_record - 1);
	if (result->erased_records)
		printf("The personal fields of %" PRIu64
		       " record%s were erased, as the log itself says.\n",
		       result->erased_records, plural(result->erased_records));
	if (result->torn_size)
		printf("A torn tail of %" PRIu64 " bytes follows, as a crash leaves one. The agent "
		       "cuts it off at its next start, and logs that.\n",
		       result->torn_size);
	if (result->expired_checkpoints)
		printf("%" PRIu64 " of the given checkpoints are too old to compare.\n",
		       result->expired_checkpoints);
	if (basis->head)
		printf("The given head is record %" PRIu64 "; nothing up to it has changed.\n",
		       result->head_found_at);
	if (basis->given_count)
		puts("The log continues what was kept of it.");
	else if (!basis->head)
		puts("To find a rewrite by root, keep `corpoclaw log checkpoint` off this host and "
		     "pass "
		     "it to --checkpoint.");
}

static int verify_index(struct verification *result, struct error *err)
{
	int r = index_check_all(cli_state_dir(), err);

	if (r != -EBADMSG)
		return MIN(r, 0);
	result->ok = false;
	result->status = "bad-index";
	result->problem = *err;
	return 0;
}

static int verify(struct request *request, struct verification *result, struct error *err)
{
	int r = verify_basis_add_local(&request->basis, cli_state_dir(), err);

	*result = (struct verification){ .status = "damaged", .first_record = 1 };
	if (r == -EINVAL) {
		result->problem = *err;
		return 0;
	}
	status_line_begin("verifying the log");
	r = r ?: verify_log(cli_state_dir(), &request->basis, result, err);
	if (!r && result->ok && request->index) {
		status_line_begin("verifying the index");
		r = verify_index(result, err);
	}
	status_line_end();
	return r;
}

int command_log_verify(int argc, char **argv)
{
	_cleanup_(request_free) struct request request = {};
	struct verify_basis *basis = &request.basis;
	struct verification result;
	struct error err;
	int r;

	if (cli_picks_form("--kafka", argc, argv))
		return command_log_verify_kafka(argc, argv);
	r = parse_options(&request, argc, argv);
	if (r)
		return r;
	if (request.proof && basis->head)
		return cli_fail(EXIT_BAD_INPUT, "--head is for a log, not for a proof");
	if (request.proof)
		return cli_verify_proof(request.proof, basis, request.json);
	r = verify(&request, &result, &err);
	if (r < 0)
		return cli_fail_reading_log(r, &err);

	if (request.json)
		cli_print_json(verification_to_json(&result, basis));
	else if (result.ok)
		print_success(&result, basis);
	else
		cli_fail(0, "%s%s", result.bad_record ? "the log is damaged: " : "",
		         result.problem.message);
	if (!strcmp(result.status, "absent") && !basis->head && !basis->held_count)
		return EXIT_BAD_INPUT;
	return result.ok ? EXIT_SUCCESS : EXIT_CHECK_FAILED;
}
