/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/author/expectation.h"
#include "base/text.h"
#include "tests/unit/policy/sample.h"
#include "tests/unit/timeout.h"

#define ROUNDS 400

TestSuite(expectations, .timeout = TEST_TIMEOUT_S);

static const struct sample {
	const char *keys;
	enum ruling ruling;
} samples[] = {
	{ "name: A.Example.", RULING_ALLOW },
	{ "name: a.example, port: 80", RULING_KILL },
	{ "ip: '2001:db8::1', protocol: UDP", RULING_KILL },
	{ "inbound: true, port: 1", RULING_DENY },
	{ "name: b.example, request: get /a/b", RULING_ALLOW },
	{ "name: b.example, request: PUT /a/b", RULING_DENY },
	{ "name: b.example, repository: O/R.git, push: refs/heads/a", RULING_APPROVE },
	{ "name: b.example, tool: t", RULING_DENY },
};

#define POLICY                                                                       \
	ALLOW("{name: a.example}, {name: b.example, broker: {requests: [GET /a/*], " \
	      "git: [{repository: o/r, approve: [refs/heads/a]}]}}")

Test(expectations, a_test_passes_just_when_it_expects_the_verdict)
{
	_cleanup_policy_ struct policy *policy = sample_compile(POLICY);

	for (uint64_t seed = 1, round = 0; round < ROUNDS; round++) {
		const struct sample *sample = &SAMPLE_PICK(&seed, samples);
		enum ruling expected = sample_random(&seed, RULING_KILL + 1);
		const char *end = round % 2 ? "\r\n\r\n" : "\n";
		_cleanup_(expectations_free) struct expectations tests = {};
		_cleanup_buffer_ struct buffer text = {};
		struct finding found = {};
		struct error err;

		buffer_printf(&text, "%sversion: 1%stests:%s- {%s, expect: %s}%s",
		              round % 3 ? "" : BYTE_ORDER_MARK, end, end, sample->keys,
		              ruling_name(expected), end);
		cr_assert_eq(expectations_parse("t", &text, &tests, &err), 0, "%s", err.message);
		cr_assert_eq(tests.items->place.line, round % 2 ? 5 : 3);
		cr_assert_eq(expectation_check(tests.items, policy, NULL, &found, &err), 0);
		cr_assert_eq(found.ruling, sample->ruling, "%s", sample->keys);
		cr_assert_eq(found.is_met, expected == sample->ruling);
		buffer_free(&found.rule);
	}
}

Test(expectations, a_damaged_file_is_refused_with_its_place_or_can_be_checked)
{
	_cleanup_policy_ struct policy *policy = sample_compile(POLICY);
	size_t refused = 0;

	for (uint64_t seed = 2, round = 0; round < ROUNDS; round++) {
		_cleanup_(expectations_free) struct expectations tests = {};
		_cleanup_buffer_ struct buffer text = {};
		struct finding found = {};
		struct error err;

		buffer_printf(&text, "version: 1\ntests:\n- {%s, expect: kill}\n",
		              SAMPLE_PICK(&seed, samples).keys);
		text.data[sample_random(&seed, text.size)] = (char)sample_random(&seed, 128);
		if (expectations_parse("t", &text, &tests, &err) < 0) {
			cr_assert(text_starts_with(err.message, "t:"), "%s", err.message);
			refused++;
			continue;
		}
		cr_assert_eq(expectation_check(tests.items, policy, NULL, &found, &err), 0, "%s",
		             err.message);
		buffer_free(&found.rule);
	}
	cr_assert(refused && refused < ROUNDS);
}
