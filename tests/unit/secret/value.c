/* SPDX-License-Identifier: Apache-2.0 */
#include <sys/wait.h>

#include "agent/redact/redact.h"
#include "base/alloc.h"
#include "base/clock.h"
#include "base/guarded.h"
#include "tests/fuzz/secret_invariants.h"
#include "tests/unit/policy/sample.h"

static int parse(const char *text, const char *field, enum secret_form form,
                 struct secret_value *out, struct error *err)
{
	return secret_value_parse(text, strlen(text), field, form, SAMPLE_NOW_NS, out, err);
}

Test(secret_value, is_the_same_however_it_was_saved)
{
	static const char *const spellings[] = { "s3cret-1", "s3cret-1\n", "s3cret-1\r\n\r\n",
		                                 (BYTE_ORDER_MARK "s3cret-1\r\n"),
		                                 "\n s3cret-1\t" };
	struct secret_value value = {};

	for (size_t i = 0; i < ARRAY_SIZE(spellings); i++) {
		cr_assert_eq(parse(spellings[i], "", SECRET_FOR_HEADER, &value, NULL), 0);
		cr_expect_str_eq(value.text.data, "s3cret-1");
		buffer_free(&value.text);
	}
	cr_assert_eq(parse(BYTE_ORDER_MARK "first\r\nsecond", "", SECRET_TEXT, &value, NULL), 0);
	cr_expect_str_eq(value.text.data, "first\nsecond\n");
	buffer_free(&value.text);
}

Test(secret_value, takes_the_field_and_the_earliest_end_from_json)
{
	static const struct {
		const char *json, *field;
		uint64_t seconds_left;
	} cases[] = {
		{ "{\"lease_duration\": 0, \"data\": {\"data\": {\"k\": \"s3cret\"}}}",
		  "data.data.k", 0 },
		{ "{\"lease_duration\": 60, \"data\": {\"a.b\": \"s3cret\\n\"}}", "data.a.b", 60 },
		{ "{\"lease_duration\": 0, \"auth\": {\"client_token\": \"s3cret\", "
		  "\"lease_duration\": 9}}",
		  "auth.client_token", 9 },
		{ "{\"access_token\": \"s3cret\", \"expires_in\": \"3599\"}", "access_token",
		  3599 },
		{ "{\"token\": \"s3cret\", \"expires_at\": \"2027-01-15T08:00:05Z\"}", "token", 5 },
		{ "{\"t\": \"s3cret\", \"Expiration\": \"2027-01-15T09:00:07+01:00\"}", "t", 7 },
		{ "{\"t\": \"s3cret\", \"expires_on\": 1800000030, \"expires_in\": 99}", "t", 30 },
		{ "{\"t\": \"s3cret\", \"expires_in\": 1e300, \"expires_at\": null}", "t",
		  9000000000 },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		uint64_t left = cases[i].seconds_left * NS_PER_SECOND;
		struct secret_value value = {};
		struct error err;

		cr_assert_eq(parse(cases[i].json, cases[i].field, SECRET_FOR_HEADER, &value, &err),
		             0, "case %zu: %s", i, err.message);
		cr_expect_str_eq(value.text.data, "s3cret");
		cr_expect_eq(value.expires_ns, left ? SAMPLE_NOW_NS + left : 0, "case %zu", i);
		buffer_free(&value.text);
	}
}

Test(secret_value, a_refusal_names_the_cause_and_quotes_nothing)
{
	_cleanup_free_ char *huge = xasprintf("s3cret%0*d", (int)SECRET_HEADER_MAX, 0);
	const struct {
		const char *text, *field, *cause;
		enum secret_form form;
	} cases[] = {
		{ " \r\n", "", "empty", SECRET_TEXT },
		{ "s3cr", "", "under 6", SECRET_FOR_HEADER },
		{ "s3cret\r\nHost: a", "", "several lines", SECRET_FOR_HEADER },
		{ "s3cret\rHost: a", "", "byte 7", SECRET_FOR_HEADER },
		{ "s3cret\xc3\xa9", "", "byte 7", SECRET_FOR_HEADER },
		{ huge, "", "16 KiB", SECRET_FOR_HEADER },
		{ "{\"k\": s3cret}", "k", "not JSON", SECRET_FOR_HEADER },
		{ "{\"k\": \"s3cret\", \"k\": \"s3cret\"}", "k", "not JSON", SECRET_FOR_HEADER },
		{ "{\"k\": {\"s3cret\": 1}}", "k", "no string at 'k'", SECRET_FOR_HEADER },
		{ "{\"k\": \"s3cret\"}", "k.a.b", "no string", SECRET_FOR_HEADER },
		{ "{\"k\": \"s3cret\", \"expires_at\": 5}", "k", "expired", SECRET_FOR_HEADER },
		{ "{\"k\": \"s3cret\", \"expires_at\": \"soon\"}", "k", "not a time", SECRET_TEXT },
		{ "s3cret", "", "no certificate", SECRET_ROOTS },
		{ "-----BEGIN CERTIFICATE-----\ns3cretAA\n-----END CERTIFICATE-----", "",
		  "number 1 is damaged", SECRET_ROOTS },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct secret_value value = {};
		struct error err = {};

		cr_expect_lt(parse(cases[i].text, cases[i].field, cases[i].form, &value, &err), 0);
		cr_expect(strstr(err.message, cases[i].cause) && !strstr(err.message, "s3cr"),
		          "case %zu: %s", i, err.message);
		buffer_free(&value.text);
	}
}

Test(secret_value, a_damaged_one_fits_a_header_or_is_refused)
{
	static const char original[] =
		"{\"a\": {\"b\": \"s3cret value\\n\"}, \"expires_in\": 60}\r\n";
	static const char damage[] = "\r\n\t\\\"un09e-.{}\x7f\xff";
	unsigned int taken = 0, rounds = 5000;
	uint64_t seed = 1;

	for (unsigned int round = 0; round < rounds; round++) {
		char text[sizeof(original)];

		memcpy(text, original, sizeof(text));
		text[sample_random(&seed, sizeof(text))] = SAMPLE_PICK(&seed, damage);
		taken += check_secret_value(text, sizeof(text) - 1, round % 2 ? "a.b" : "",
		                            SECRET_FOR_HEADER);
	}
	cr_expect(taken > rounds / 10 && taken < rounds * 9 / 10, "%u", taken);
}

Test(secret_memory, a_child_sees_zeroes)
{
	_cleanup_(guarded_free) struct guarded secret = guarded_copy("s3cret", 6);
	pid_t child = fork();
	int status;

	if (!child)
		_exit(secret.data[0]);
	cr_assert_eq(waitpid(child, &status, 0), child);
	cr_expect_eq(status, 0);
	cr_expect_str_eq(secret.data, "s3cret");
}

static bool is_hidden(const struct redactor *redactor, const char *text)
{
	Corpoclaw__BrokeredRequest request = CORPOCLAW__BROKERED_REQUEST__INIT;
	_cleanup_message_ void *redacted = NULL;

	request.path = message_bytes(text);
	redacted = redact_message(redactor, &request.base);
	return redacted;
}

Test(secret_memory, a_secret_that_changes_often_crowds_out_no_other)
{
	_cleanup_(redactor_free) struct redactor redactor = {};
	char value[16], owners[2];

	redactor_learn_secret(&redactor, &owners[0], "steady", 6);
	for (int i = 0; i < 100; i++)
		redactor_learn_secret(&redactor, &owners[1], value, sprintf(value, "turn-%02d", i));
	cr_expect(is_hidden(&redactor, "/steady") && is_hidden(&redactor, "/turn-99"));
	cr_expect(is_hidden(&redactor, "/turn-92") && !is_hidden(&redactor, "/turn-91"));
	cr_expect_eq(redactor.count, 9);
}
