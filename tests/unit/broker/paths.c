/* SPDX-License-Identifier: Apache-2.0 */
#include <criterion/criterion.h>

#include "tests/fuzz/http_invariants.h"
#include "tests/unit/broker/dice.h"
#include "tests/unit/timeout.h"

TestSuite(http_paths, .timeout = TEST_TIMEOUT_S);

Test(http_paths, each_has_one_spelling)
{
	static const char *const cases[][2] = {
		{ "/", "/" },
		{ "//v1///a/", "/v1/a/" },
		{ "/v1/./a/../b", "/v1/b" },
		{ "/v1/a/..", "/v1/" },
		{ "/v1/%2e%2E/admin", "/admin" },
		{ "/%76%31/%7e", "/v1/~" },
		{ "/@scope%2fname/a:b", "/@scope%2Fname/a:b" },
		{ "/caf\xc3\xa9/%c3%a9/[1]", "/caf%C3%A9/%C3%A9/%5B1%5D" },
		{ "/100%25/.well-known/a..b", "/100%25/.well-known/a..b" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		_cleanup_buffer_ struct buffer out = {};

		cr_assert_null(request_path_normalise(cases[i][0], strlen(cases[i][0]), &out), "%s",
		               cases[i][0]);
		cr_expect_str_eq(out.data, cases[i][1]);
	}
}

Test(http_paths, one_that_servers_read_differently_is_refused)
{
	static const char *const cases[] = {
		"",          "v1",       "/..",        "/a/../..", "/a\\b",         "/a%5cb",
		"/a%00",     "/a%0d%0a", "/a/..;/b",   "/a%3Bb",   "/a/..%2fb",     "/a/b%2F..",
		"/a%2F%2Fb", "/a/%2Fb",  "/a/..%20/b", "/a/.../b", "/%252e%252e/b", "/a%252Fb",
		"/%c0%ae",   "/a%",      "/a%4",       "/a%zz",    "/a b",          "/a#b",
	};
	_cleanup_buffer_ struct buffer large = {}, out = {};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
		cr_expect(request_path_normalise(cases[i], strlen(cases[i]), &out), "%s", cases[i]);
	buffer_printf(&large, "/%0*d", REQUEST_PATH_MAX, 0);
	cr_expect_null(request_path_normalise(large.data, large.size - 1, &out));
	cr_expect(request_path_normalise(large.data, large.size, &out));
}

Test(http_paths, no_decoding_changes_a_normal_form)
{
	static const char *const pieces[] = { "/",  "/",  ".",   "..",  "a",   "%2e", "%2F", "%25",
		                              "2e", "2F", "%20", "%32", "%65", ";",   "%" };
	unsigned int seed = 1;

	for (int i = 0; i < 20000; i++) {
		_cleanup_buffer_ struct buffer path = {};
		const char *fault;

		buffer_printf(&path, "/");
		DICE_TEXT(&seed, 9, pieces, &path);
		fault = path_fault(path.data, path.size);
		cr_assert_null(fault, "%s: %s", path.data, fault);
	}
}

Test(http_paths, a_grant_is_read_narrowly_and_a_mark_widely)
{
	static const struct {
		const char *pattern, *method, *path;
		bool granted, marked;
	} cases[] = {
		{ "GET /a/*/c", "GET", "/a/b/c", true, true },
		{ "* /a/**", "PUT", "/a/b%2Fc/d", true, true },
		{ "GET /a%2Fb", "GET", "/a%2Fb", true, true },
		{ "GET /a/*/c", "GET", "/a/b%2Fx/c", false, true },
		{ "GET /a/b", "GET", "/a%2Fb", false, true },
		{ "GET /a/b", "GET", "/A/b/", false, true },
		{ "GET /a:b", "GET", "/a%3Ab", false, true },
		{ "GET /a/b", "HEAD", "/a/b", false, true },
		{ "GET /a/**", "GET", "/a", false, true },
		{ "GET /a/*", "GET", "/a/", false, false },
		{ "GET /a/**", "GET", "/ab", false, false },
		{ "GET /a/b", "GET", "/a/*", false, false },
		{ "GET /a/b", "POST", "/a/b", false, false },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		cr_expect_eq(request_matches(cases[i].pattern, cases[i].method, cases[i].path),
		             cases[i].granted, "case %zu", i);
		cr_expect_eq(request_may_match(cases[i].pattern, cases[i].method, cases[i].path),
		             cases[i].marked, "case %zu", i);
	}
}

Test(http_paths, two_patterns_meet_in_just_what_both_match)
{
	static const char *const pieces[] = { "/a", "/b", "/*", "/a%2Fb" }, *const ends[] = {
		"/", "/**", "/**"
	};
	unsigned int seed = 2, hits = 0;

	for (int i = 0; i < 20000; i++) {
		_cleanup_buffer_ struct buffer a = {}, b = {}, both = {}, path = {};
		struct buffer *texts[] = { &a, &b, &path };
		bool wanted, met;

		buffer_printf(&a, "%s ", i % 2 ? "*" : "GET");
		buffer_printf(&b, "%s ", i % 5 ? "GET" : "PUT");
		for (size_t j = 0; j < ARRAY_SIZE(texts); j++) {
			buffer_printf(texts[j], "/a");
			DICE_TEXT(&seed, 3, pieces, texts[j]);
			DICE_TEXT(&seed, 2, ends, texts[j]);
		}
		wanted = request_matches(a.data, "GET", path.data) &&
		         request_matches(b.data, "GET", path.data);
		met = request_pattern_meet(a.data, b.data, &both);
		cr_assert_eq(met && request_matches(both.data, "GET", path.data), wanted,
		             "%s and %s on %s", a.data, b.data, path.data);
		cr_assert(!wanted || request_may_match(a.data, "GET", path.data), "%s on %s",
		          a.data, path.data);
		hits += wanted;
	}
	cr_expect_gt(hits, 100);
}
