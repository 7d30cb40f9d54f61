/* SPDX-License-Identifier: Apache-2.0 */
/* `corpoclaw report --verify`, which needs no log. */
#include <inttypes.h>

#include "agent/cli/cli.h"
#include "agent/cli/report.h"
#include "agent/report/bundle.h"
#include "base/alloc.h"
#include "base/file.h"
#include "base/json_text.h"
#include "base/status_line.h"

static bool key_is_the_bundles(const struct report_request *request)
{
	_cleanup_free_ char *own = xasprintf("%s/%s", request->verify, bundle_names[BUNDLE_KEY]);

	return !request->key || file_is_same(request->key, own);
}

static void print_check(const struct bundle_check *check, bool own_key)
{
	const json_t *findings = check->derived.findings;
	_cleanup_free_ char *scope = json_dumps(fact_at(findings, "scope"), 0);

	printf("ok: %" PRIu64 " records of %s are under the checkpoint that %s signed at %s\n",
	       fact_number_at(findings, "totals.records.count"), scope,
	       fact_text_at(findings, "verification.checkpoint.node"),
	       fact_text_at(findings, "verification.checkpoint.time"));
	if (check->page_checked)
		puts("The page and the mapping are, byte for byte, what those records give.");
	else
		printf("The mapping's counts and record numbers are what those records give.\n"
		       "NOT CHECKED: the page, the README and the mapping's wording. They claim "
		       "the "
		       "earlier edition %" PRIu64
		       ", as a forger's could. Add --output FILE for a page "
		       "made from the proven records.\n",
		       check->edition);
	if (own_key)
		puts("The key is the bundle's own, so this shows only that the bundle agrees with "
		     "itself, not who made it. Get the node's key another way and pass it to "
		     "--key.");
	report_print_verdict(findings);
}

static json_t *check_to_json(const struct bundle_check *check, bool own_key)
{
	const json_t *findings = check->derived.findings;

	return json_pack("{sb ss so sb sO sO}", "ok", true, "key", own_key ? "bundle" : "given",
	                 "edition", fact_number(check->edition), "page_checked",
	                 check->page_checked, "completeness",
	                 fact_at(findings, "completeness.kind"), "findings", findings);
}

static int fail_check(const struct report_request *request, int code, const struct error *err)
{
	if (code != -EBADMSG || !request->json)
		return cli_fail(code == -EBADMSG ? EXIT_CHECK_FAILED : EXIT_BAD_INPUT, "%s",
		                err->message);
	cli_print_json(json_pack("{sb so}", "ok", false, "error", json_shown(err->message)));
	return EXIT_CHECK_FAILED;
}

int report_verify_bundle(struct report_request *request)
{
	_cleanup_(bundle_check_free) struct bundle_check check = {};
	struct error err;
	int r;

	status_line_begin("checking the bundle");
	r = bundle_check(request->verify, &request->basis.trust, BUNDLE_EDITION, &check, &err);
	status_line_end();
	if (r < 0)
		return fail_check(request, r, &err);
	r = report_check_attestations(check.derived.findings, &err);
	if (r < 0)
		return report_save_page(request, &check.derived.files[BUNDLE_PAGE])
		               ?: fail_check(request, r, &err);
	if (request->json)
		cli_print_json(check_to_json(&check, key_is_the_bundles(request)));
	else
		print_check(&check, key_is_the_bundles(request));
	return report_save_page(request, &check.derived.files[BUNDLE_PAGE]);
}
