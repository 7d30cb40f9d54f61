/* SPDX-License-Identifier: Apache-2.0 */
#include "policy-compiler/terms.h"

#include "base/alloc.h"
#include "tests/unit/policy/sample.h"

static char *policy_text(const char *keys)
{
	return xasprintf(ALLOW("{name: a, broker: {%s}}"), keys);
}

static struct policy *compile_terms(const char *keys)
{
	_cleanup_free_ char *text = policy_text(keys);

	return sample_compile(text);
}

Test(policy_terms, one_meaning_has_one_digest)
{
	static const char *const rows[][3] = {
		{ "", "svid: false" },
		{ "credential: {env: K, secret: s}",
		  "credential: {env: K, secret: S, header: Authorization, scheme: Bearer}" },
		{ "credential: {env: K, secret: s, scheme: plain}" },
		{ "credential: {env: K, secret: s, scheme: basic}",
		  "credential: {env: K, secret: s, user: x-access-token}" },
		{ "credential: {env: K, secret: s, user: u}" },
		{ "credential: {env: K, secret: s, header: k}",
		  "credential: {env: K, secret: s, header: K, scheme: plain}" },
		{ "requests: GET /a/**", "requests: [GET /a/*, get /a/**, GET /%61/b/c]" },
		{ "approve: GET /a/**" },
		{ "credential: {env: K, secret: s}, anonymous: GET /a",
		  "credential: {env: K, secret: s}, anonymous: [get /%61, GET /a]" },
		{ "rate: 60/m", "rate: 60 / 60s", "rate: 60/minute" },
		{ "rate: 1/s" },
		{ "upload: 2KiB", "upload: 2048" },
		{ "svid: true" },
	};
	char digests[ARRAY_SIZE(rows)][sizeof(((struct policy *)0)->digest_text)];

	for (size_t i = 0; i < ARRAY_SIZE(rows); i++) {
		for (size_t j = 0; j < ARRAY_SIZE(rows[i]) && rows[i][j]; j++) {
			_cleanup_policy_ struct policy *policy = compile_terms(rows[i][j]);

			if (!j)
				memcpy(digests[i], policy->digest_text, sizeof(digests[i]));
			cr_expect_str_eq(policy->digest_text, digests[i], "%s", rows[i][j]);
		}
		for (size_t earlier = 0; earlier < i; earlier++)
			cr_expect_str_neq(digests[earlier], digests[i], "%s", rows[i][0]);
	}
}

Test(policy_terms, a_mistake_has_its_place_and_cause)
{
	static const char *const cases[][3] = {
		{ "credential: {env: K, secret: s, from_file: /k}", "2:49", "either" },
		{ "credential: {env: K, from_file: k}", "2:69", "full path" },
		{ "credential: {env: K, from_file: ~/k}", "2:69", "'~' is not expanded" },
		{ "credential: {env: K, secret: s, header: Host}", "2:77", "cannot carry" },
		{ "credential: {env: K, secret: s, header: k, user: u}", "2:86", "scheme: basic" },
		{ "credential: {env: K, secret: s, user: 'a:b'}", "2:75", "cannot hold ':'" },
		{ "anonymous: GET /a", "2:48", "needs a 'credential'" },
		{ "anonymous: GET /a, svid: true, credential: {env: K, secret: s}", "2:48",
		  "'svid'" },
		{ "anonymous: '* /a', credential: {env: K, secret: s}", "2:48",
		  "only GET and HEAD" },
		{ "requests: []", "2:47", "empty" },
		{ "approve: GET /a*", "2:46", "whole segment" },
		{ "requests: GET /a?b", "2:47", "'?'" },
		{ "rate: 60", "2:43", "not a rate" },
		{ "rate: 0/s", "2:43", "not a rate" },
		{ "rate: 4294967297/s", "2:43", "not a rate" },
		{ "rate: 1/2d", "2:43", "up to a day" },
		{ "upload: 0", "2:45", "not a size" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		_cleanup_free_ char *text = policy_text(cases[i][0]);
		_cleanup_free_ char *place = xasprintf("p.yaml:%s", cases[i][1]);

		sample_expect_error(FILES("p.yaml", text), place, cases[i][2]);
	}
}

Test(policy_terms, a_request_is_anonymous_only_where_both_say_so)
{
#define KEYED "credential: {env: K, secret: s}"
	_cleanup_policy_ struct policy *wide = compile_terms(KEYED ", anonymous: GET /a/**");
	_cleanup_policy_ struct policy *narrow =
		compile_terms(KEYED ", anonymous: [GET /a/b, GET /c]");
	_cleanup_policy_ struct policy *none = compile_terms(KEYED);
	_cleanup_(arena_free) struct arena arena = {};
	const Terms__Terms *both;

	cr_assert(meet_terms(wide->egress->broker, narrow->egress->broker, &arena, &both));
	cr_assert_eq(both->n_anonymous, 1);
	cr_expect_str_eq(both->anonymous[0], "GET /a/b");
	cr_assert(meet_terms(wide->egress->broker, none->egress->broker, &arena, &both));
	cr_expect_eq(terms_compare(both, none->egress->broker), 0);
}

static void append_patterns(uint64_t *seed, const char *key, struct buffer *out)
{
	static const char *const methods[] = { "GET", "PUT", "*" }, *segments[] = { "a", "b", "*" };
	unsigned int count = sample_random(seed, 4);

	for (unsigned int i = 0; i < count; i++) {
		buffer_printf(out, "%s%s'%s ", i ? "" : key, i ? ", " : ": [",
		              SAMPLE_PICK(seed, methods));
		for (unsigned int depth = 1 + sample_random(seed, 2); depth; depth--)
			buffer_printf(out, "/%s", SAMPLE_PICK(seed, segments));
		buffer_printf(out, "%s'", sample_random(seed, 2) ? "/**" : "");
	}
	buffer_printf(out, "%s", count ? "], " : "");
}

static struct policy *random_terms(uint64_t *seed)
{
	_cleanup_buffer_ struct buffer keys = {};

	append_patterns(seed, "requests", &keys);
	append_patterns(seed, "approve", &keys);
	if (sample_random(seed, 3))
		buffer_printf(&keys, "rate: %u/%us, ", 1 + sample_random(seed, 20),
		              1 + sample_random(seed, 20));
	if (sample_random(seed, 2))
		buffer_printf(&keys, "upload: %u, ", 1 + sample_random(seed, 9));
	buffer_printf(&keys, "svid: %s", sample_random(seed, 2) ? "yes" : "no");
	return compile_terms(keys.data);
}

static bool allows(const Terms__Terms *terms, const char *method, const char *path)
{
	bool found = terms && !terms->n_requests;

	for (size_t i = 0; terms && i < terms->n_requests; i++)
		found |= request_matches(terms->requests[i], method, path);
	return found;
}

static bool holds_back(const Terms__Terms *terms, const char *method, const char *path)
{
	bool found = false;

	for (size_t i = 0; i < terms->n_approve; i++)
		found |= request_may_match(terms->approve[i], method, path);
	return found;
}

static void expect_within(const Terms__Terms *both, const Terms__Terms *side)
{
	cr_assert(!side->upload_bytes || both->upload_bytes - 1 < side->upload_bytes);
	cr_assert(side->svid || !both->svid);
	if (!side->rate)
		return;
	/* The most that it lets into one of the side's windows. */
	cr_assert_leq((side->rate->period_ms + both->rate->period_ms - 1) / both->rate->period_ms *
	                      both->rate->count,
	              side->rate->count);
}

Test(policy_terms, the_meet_allows_just_what_both_do)
{
	static const char *const methods[] = { "GET", "PUT", "POST" };
	static const char *const steps[] = { "", "/a", "/b", "/c", "/A" };
	unsigned int met = 0;
	uint64_t seed = 1;

	for (int round = 0; round < 400; round++) {
		_cleanup_policy_ struct policy *first = random_terms(&seed),
					       *second = random_terms(&seed);
		const Terms__Terms *a = first->egress->broker, *b = second->egress->broker, *both;
		_cleanup_(arena_free) struct arena arena = {};

		cr_assert(meet_terms(a, a, &arena, &both) && !terms_compare(a, both));
		if (meet_terms(a, b, &arena, &both)) {
			expect_within(both, a);
			expect_within(both, b);
			met++;
		} else {
			both = NULL;
		}
		for (int trial = 0; trial < 60; trial++) {
			const char *method = SAMPLE_PICK(&seed, methods);
			char path[16] = "", *end = path;

			for (int depth = 0; depth < 3; depth++)
				end = stpcpy(end, SAMPLE_PICK(&seed, steps));
			if (end == path || !sample_random(&seed, 4))
				*end = '/';
			cr_assert_eq(allows(both, method, path),
			             allows(a, method, path) && allows(b, method, path));
			cr_assert(!both ||
			          holds_back(both, method, path) == (holds_back(a, method, path) ||
			                                             holds_back(b, method, path)));
		}
	}
	cr_expect(met > 100 && met < 400, "%u", met);
}

Test(policy_terms, two_that_differ_read_differently)
{
	_cleanup_policy_ struct policy *policy = compile_terms(
		"credential: {env: K, secret: s}, requests: [GET /a, PUT /b], svid: on");
	_cleanup_buffer_ struct buffer text = {}, other = {};
	Terms__Terms changed = *policy->egress->broker;

	policy_describe_rule_in_full(policy->egress, &text);
	cr_expect_str_eq(text.data,
	                 "{name: a, ports: [443], broker: {credential: {env: K, header: "
	                 "authorization, secret: s, scheme: SCHEME_BEARER}, requests: [GET /a, PUT "
	                 "/b], svid: true}} (p.yaml:2)");

	changed.ca_file = xasprintf("/%05000d", 0);
	buffer_truncate(&text, 0);
	terms_describe(&changed, &text);
	changed.svid = false;
	terms_describe(&changed, &other);
	cr_expect(text.size < 1100 && strcmp(text.data, other.data) != 0);
	free(changed.ca_file);
}
