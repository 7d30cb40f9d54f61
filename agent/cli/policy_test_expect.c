/* SPDX-License-Identifier: Apache-2.0 */
/* Runs a file of expectations, and reports as text, JSON or JUnit XML. */
#include "agent/author/expectation.h"
#include "agent/cli/policy.h"
#include "agent/cli/policy_test.h"
#include "base/alloc.h"
#include "base/file.h"
#include "base/text.h"

struct results {
	size_t failed;
	struct buffer text, cases; /* `cases` is XML */
	json_t *list;
};

static void results_free(struct results *results)
{
	buffer_free(&results->text);
	buffer_free(&results->cases);
	json_decref(results->list);
}

/* As ASCII, since XML has no way to write some characters. */
static void put_attribute(struct buffer *out, const char *key, const char *value)
{
	buffer_printf(out, " %s=\"", key);
	for (const unsigned char *at = (const unsigned char *)value; *at; at++) {
		if (*at < ' ' || *at > '~')
			buffer_printf(out, "\\x%02x", *at);
		else
			buffer_printf(out, strchr("<>&\"", *at) ? "&#%d;" : "%c", *at);
	}
	buffer_printf(out, "\"");
}

static void record(struct results *results, const struct expectation *test,
                   const struct finding *found)
{
	const struct policy_place *place = &test->place;
	_cleanup_free_ char *title = test->about ? xasprintf("%s (%s)", test->about, test->subject)
	                                         : xstrdup(test->subject);
	_cleanup_free_ char *outcome = xasprintf(
		"expected %s, got %s%s%s; rule: %s", test->expected, ruling_name(found->ruling),
		found->phase ? " in the phase " : "", found->phase ?: "", found->rule.data);
	_cleanup_free_ char *line = xasprintf("%s:%u:%u: %s: %s", place->file, place->line,
	                                      place->column, title, outcome);

	json_array_append_new(results->list,
	                      json_pack("{sb so si so so ss ss ss? so}", "passed", found->is_met,
	                                "file", policy_json_text(place->file), "line", place->line,
	                                "subject", policy_json_text(test->subject), "about",
	                                policy_json_text(test->about), "expected", test->expected,
	                                "verdict", ruling_name(found->ruling), "phase",
	                                found->is_met && !test->phase ? NULL : found->phase, "rule",
	                                policy_json_text(found->rule.data)));
	buffer_printf(&results->cases, "    <testcase");
	put_attribute(&results->cases, "name", title);
	put_attribute(&results->cases, "classname", place->file);
	put_attribute(&results->cases, "file", place->file);
	buffer_printf(&results->cases, " line=\"%u\">", place->line);
	if (!found->is_met) {
		results->failed++;
		text_escape(&results->text, line, strlen(line));
		buffer_printf(&results->text, "\n");
		buffer_printf(&results->cases, "<failure");
		put_attribute(&results->cases, "message", outcome);
		buffer_printf(&results->cases, "/>");
	}
	buffer_printf(&results->cases, "</testcase>\n");
}

static int write_junit(const struct results *results, const struct test_options *options)
{
	_cleanup_buffer_ struct buffer suite = {};
	FILE *file = fopen(options->junit, "we");

	if (!file)
		return -errno;
	put_attribute(&suite, "name", options->tests);
	fprintf(file,
	        "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites>\n"
	        "  <testsuite%s tests=\"%zu\" failures=\"%zu\" errors=\"0\">\n%s  </testsuite>\n"
	        "</testsuites>\n",
	        suite.data, json_array_size(results->list), results->failed, results->cases.data);
	return ferror(file) | fclose(file) ? -errno : 0;
}

static int run_all(const struct policy *policy, const struct test_options *options,
                   struct results *results, struct error *err)
{
	_cleanup_(expectations_free) struct expectations tests = {};
	_cleanup_buffer_ struct buffer text = {};
	int r = file_read(AT_FDCWD, options->tests, EXPECTATIONS_FILE_MAX, &text);

	if (r == -EFBIG)
		return error_set(err, r, "%s: the file is over the limit of %u MiB", options->tests,
		                 EXPECTATIONS_FILE_MAX >> 20);
	if (r == -ENOENT)
		return error_set(
			err, r,
			"%s: there is no such file; it could begin with\n"
			"  version: 1\n  tests:\n    - {name: example.com, expect: blocked}",
			options->tests);
	if (r < 0)
		return error_errno(err, r, "cannot read %s", options->tests);
	r = expectations_parse(options->tests, &text, &tests, err);
	for (size_t i = 0; !r && i < tests.count; i++) {
		struct finding found = {};

		r = expectation_check(&tests.items[i], policy, options->workspace, &found, err);
		if (!r)
			record(results, &tests.items[i], &found);
		buffer_free(&found.rule);
	}
	return r;
}

int policy_test_expectations(const struct policy *policy, const struct test_options *options)
{
	_cleanup_(results_free) struct results results = { .list = json_array() };
	struct error err;
	size_t passed;
	int r;

	if (run_all(policy, options, &results, &err) < 0)
		return policy_refuse_file(options->json, &err);
	r = options->junit ? write_junit(&results, options) : 0;
	if (r < 0)
		return cli_fail(EXIT_BAD_INPUT, "cannot write %s: %s", options->junit,
		                strerror(-r));
	passed = json_array_size(results.list) - results.failed;
	if (options->json)
		cli_print_json(json_pack("{ss sI sI sO}", "digest", policy->digest_text, "passed",
		                         (json_int_t)passed, "failed", (json_int_t)results.failed,
		                         "tests", results.list));
	else
		printf("%s%zu passed, %zu failed\n", results.text.data ?: "", passed,
		       results.failed);
	return results.failed ? EXIT_CHECK_FAILED : EXIT_SUCCESS;
}
