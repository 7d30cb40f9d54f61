/* SPDX-License-Identifier: Apache-2.0 */
/* `corpoclaw report`: a page or a bundle from the log. */
#include "agent/cli/report.h"

#include <inttypes.h>

#include "agent/cli/commands.h"
#include "agent/cli/log.h"
#include "agent/cli/log_filter.h"
#include "agent/report/bundle.h"
#include "agent/report/page.h"
#include "agent/report/private_file.h"
#include "agent/report/survey.h"
#include "base/status_line.h"
#include "base/text.h"

static const struct cli_parser parser = {
	.usage = "Usage: corpoclaw report (--sandbox ID | --task ID | --tenant T) [OPTION]...\n"
		 "       corpoclaw report --verify DIR [--key FILE] [--output FILE] [--json]\n"
		 "\n"
		 "Writes one self-contained HTML page about the chosen records, and verifies the "
		 "log.\n"
		 "\n" LOG_FILTER_USAGE "\n"
		 "  --output FILE       where the page goes; else to standard output\n"
		 "  --evidence DIR      a bundle for an auditor: the page, the records with their "
		 "proof,\n"
		 "                      and what they show for SOC 2, ISO 27001 and the GDPR\n"
		 "  --verify DIR        check such a bundle; needs no root and no log\n"
		 "  --key FILE          the public keys to believe; else the log's or the bundle's "
		 "own\n"
		 "  --checkpoint FILE   one that was kept off this host; the log must continue it\n"
		 "  --json              the findings as one JSON object\n",
	.options = (const struct option[]){ { "output", required_argument, NULL, 'o' },
	                                    { "evidence", required_argument, NULL, 'e' },
	                                    { "verify", required_argument, NULL, 'v' },
	                                    { "key", required_argument, NULL, 'k' },
	                                    { "checkpoint", required_argument, NULL, 'c' },
	                                    { "json", no_argument, NULL, 'j' },
	                                    LOG_FILTER_OPTIONS,
	                                    {} },
};

static void request_free(struct report_request *request)
{
	verify_basis_free(&request->basis);
}

static int check_options(const struct report_request *request)
{
	const struct log_filter *scope = &request->scope;
	bool named = scope->sandbox || scope->task || scope->tenant;

	if (request->verify && (named || scope->since_ns || scope->until_ns || request->evidence))
		return cli_fail(EXIT_BAD_INPUT,
		                "--verify checks a bundle as it is; leave out the rest");
	if (request->verify && request->basis.given_count)
		return cli_fail(EXIT_BAD_INPUT,
		                "only the log can tie two checkpoints together; use "
		                "`corpoclaw log prove` on its host");
	if (!request->verify && !named)
		return cli_fail(EXIT_BAD_INPUT,
		                "say what to report on: --sandbox ID, --task ID or --tenant T");
	if (request->output && request->evidence &&
	    text_path_below(request->output, request->evidence))
		return cli_fail(EXIT_BAD_INPUT, "a bundle has its page, and no room for other "
		                                "files; put --output elsewhere");
	if (scope->until_ns && scope->until_ns <= scope->since_ns)
		return cli_fail(EXIT_BAD_INPUT, "--until must be later than --since");
	return 0;
}

static int parse_options(struct report_request *request, int argc, char **argv)
{
	struct verify_basis *basis = &request->basis;
	struct error err;

	for (int option; (option = cli_next_option(&parser, argc, argv)) >= 0;) {
		request->output = option == 'o' ? optarg : request->output;
		request->evidence = option == 'e' ? optarg : request->evidence;
		request->verify = option == 'v' ? optarg : request->verify;
		request->key = option == 'k' ? optarg : request->key;
		request->json |= option == 'j';
		if (cli_filter_option(&request->scope, option, optarg))
			return EXIT_BAD_INPUT;
		if ((option == 'k' && verify_basis_add_key(basis, optarg, &err) < 0) ||
		    (option == 'c' && verify_basis_add_checkpoint(basis, optarg, &err) < 0))
			return cli_fail_in_file(EXIT_BAD_INPUT, &err);
	}
	if (optind < argc)
		return cli_fail(EXIT_BAD_INPUT,
		                "unexpected '%s'; for one sandbox, use --sandbox ID", argv[optind]);
	return check_options(request);
}

static void print_sentences(const json_t *list, const char *prefix)
{
	for (size_t i = 0; i < json_array_size(list); i++)
		printf("%s%s\n", prefix, fact_text_at(json_array_get(list, i), "text"));
}

void report_print_verdict(const json_t *findings)
{
	puts(fact_text_at(findings, "verdict.headline"));
	print_sentences(fact_at(findings, "verdict.details"), "");
	print_sentences(fact_at(findings, "caveats"), "note: ");
	if (fact_at(findings, "completeness"))
		puts(fact_text_at(findings, "completeness.text"));
}

int report_save_page(const struct report_request *request, const struct buffer *page)
{
	struct error err;

	if (request->output && private_file_write(request->output, page, &err) < 0)
		return cli_fail(EXIT_BAD_INPUT, "%s", err.message);
	return 0;
}

static int deliver(const struct report_request *request, json_t *findings,
                   const struct buffer *page)
{
	bool to_a_file = request->output || request->evidence;

	if (report_save_page(request, page))
		return EXIT_BAD_INPUT;
	if (request->json) {
		cli_print_json(json_incref(findings));
	} else if (to_a_file || isatty(STDOUT_FILENO)) {
		report_print_verdict(findings);
		if (!to_a_file)
			puts("For the page itself, add --output FILE.");
	} else {
		fwrite(page->data, 1, page->size, stdout);
	}
	return EXIT_SUCCESS;
}

static int fail_on_nothing(void)
{
	return cli_fail(EXIT_BAD_INPUT, "no record in %s matches; `corpoclaw events` lists them",
	                cli_state_dir());
}

/* The records are the node's own, so the page or the bundle is written all the same. */
int report_check_attestations(const json_t *findings, struct error *err)
{
	if (!fact_number_at(findings, "attestations.contradicted"))
		return 0;
	return error_set(err, EBADMSG,
	                 "record %" PRIu64 " calls a machine attested, and its evidence does not "
	                 "bear that out",
	                 fact_number_at(findings, "attestations.first_contradicted"));
}

static int fail_on_contradiction(const json_t *findings)
{
	struct error err;

	return report_check_attestations(findings, &err) < 0
	               ? cli_fail(EXIT_CHECK_FAILED, "%s", err.message)
	               : 0;
}

static int report_from_log(const struct report_request *request,
                           const struct verification *verification)
{
	_cleanup_buffer_ struct buffer page = {};
	json_auto_t *findings = NULL;
	struct error err;
	int r;

	status_line_begin("reading the log");
	r = survey_log(cli_state_dir(), &request->scope, verification, &request->basis, &findings,
	               &err);
	status_line_end();
	if (r < 0)
		return cli_fail_reading_log(r, &err);
	if (verification->ok && !fact_number_at(findings, "totals.records.count"))
		return fail_on_nothing();
	page_render(&page, findings, NULL);
	r = deliver(request, findings, &page);
	if (!verification->ok)
		return cli_fail(r ?: EXIT_CHECK_FAILED, "the log failed verification: %s",
		                verification->problem.message);
	return r ?: fail_on_contradiction(findings);
}

static int report_as_bundle(const struct report_request *request,
                            const struct verification *verification)
{
	_cleanup_(bundle_free) struct bundle bundle = {};
	struct error err;
	int r;

	if (!verification->ok)
		return cli_fail(EXIT_CHECK_FAILED,
		                "the log failed verification, so no bundle was written; without "
		                "--evidence you still get a page: %s",
		                verification->problem.message);
	status_line_begin("writing the bundle");
	r = bundle_write(request->evidence, cli_state_dir(), &request->scope, verification,
	                 &request->basis, &bundle, &err);
	status_line_end();
	if (r == -ENODATA)
		return fail_on_nothing();
	if (r < 0)
		return cli_fail(r == -EBADMSG ? EXIT_CHECK_FAILED : EXIT_BAD_INPUT, "%s",
		                err.message);
	return deliver(request, bundle.findings, &bundle.files[BUNDLE_PAGE])
	               ?: fail_on_contradiction(bundle.findings);
}

static int make_report(struct report_request *request)
{
	struct verify_basis *basis = &request->basis;
	struct verification verification;
	struct error err;
	int r;

	/* If this fails, the report says how many of its records are not signed. */
	if (geteuid() == 0)
		cli_request_checkpoint(false, &err);
	r = verify_basis_add_local(basis, cli_state_dir(), &err);
	status_line_begin("verifying the log");
	r = r ?: verify_log(cli_state_dir(), basis, &verification, &err);
	status_line_end();
	if (r)
		return cli_fail_reading_log(r == -EINVAL ? -EBADMSG : r, &err);
	if (!strcmp(verification.status, "absent") && !basis->held_count)
		return cli_fail(EXIT_BAD_INPUT, "nothing has been logged in %s yet",
		                cli_state_dir());
	return request->evidence ? report_as_bundle(request, &verification)
	                         : report_from_log(request, &verification);
}

int command_report(int argc, char **argv)
{
	_cleanup_(request_free) struct report_request request = {};
	int status = parse_options(&request, argc, argv);

	return status ?: request.verify ? report_verify_bundle(&request) : make_report(&request);
}
