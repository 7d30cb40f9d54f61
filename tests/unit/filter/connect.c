/* SPDX-License-Identifier: Apache-2.0 */
/* bpf/connect.h in user space. */
#include "tests/fuzz/connect_invariants.h"
#include "tests/unit/filter/streams.h"
#include "tests/unit/policy/sample.h"

#define LINE "CONNECT a.example:443 HTTP/1.1\r\n"

Test(connect, only_one_spelling_is_read)
{
	static const struct {
		const char *text;
		enum head_error error;
	} cases[] = {
		{ LINE "\r\n", HEAD_FINE },
		{ "CONNECT A.Example.:443 HTTP/1.0\r\nHOST:a.EXAMPLE\r\n\r\n", HEAD_FINE },
		{ LINE "Host: a.example.:443\r\nContent-Length: 0\r\nHosts: b\r\n\r\n", HEAD_FINE },
		{ "GET http://a.example/ HTTP/1.1\r\n\r\n", HEAD_NOT_CONNECT },
		{ "connect a.example:443 HTTP/1.1\r\n\r\n", HEAD_NOT_CONNECT },
		{ "\r\n" LINE "\r\n", HEAD_NOT_CONNECT },
		{ "CONNECT 192.0.2.7:443 HTTP/1.1\r\n\r\n", HEAD_ADDRESS },
		{ "CONNECT 0xc0000207.:443 HTTP/1.1\r\n\r\n", HEAD_ADDRESS },
		{ "CONNECT [2001:db8::7]:443 HTTP/1.1\r\n\r\n", HEAD_ADDRESS },
		{ "CONNECT a.example HTTP/1.1\r\n\r\n", HEAD_MALFORMED },
		{ "CONNECT a.example:443@e.example:443 HTTP/1.1\r\n\r\n", HEAD_MALFORMED },
		{ "CONNECT a.example:0443 HTTP/1.1\r\n\r\n", HEAD_MALFORMED },
		{ "CONNECT a.example:65979 HTTP/1.1\r\n\r\n", HEAD_MALFORMED },
		{ "CONNECT a.example:443 e.example:443 HTTP/1.1\r\n\r\n", HEAD_MALFORMED },
		{ LINE "Host: e.example\r\n\r\n", HEAD_MALFORMED },
		{ LINE "Host: a.example.net\r\n\r\n", HEAD_MALFORMED },
		{ LINE "Host: a.example:22\r\n\r\n", HEAD_MALFORMED },
		{ LINE "Host : e.example\r\n\r\n", HEAD_MALFORMED },
		{ LINE "Host: a.example\r\n .net\r\n\r\n", HEAD_MALFORMED },
		{ LINE "A: b\nHost: e.example\r\n\r\n", HEAD_MALFORMED },
		{ LINE "A: b\rHost: e.example\r\n\r\n", HEAD_MALFORMED },
		{ LINE "Content-Length: 01\r\n\r\n", HEAD_MALFORMED },
		{ LINE "Transfer-Encoding: chunked\r\n\r\n", HEAD_MALFORMED },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		const uint8_t *text = (const uint8_t *)cases[i].text;
		struct request request = request_read(text, strlen(cases[i].text));

		cr_expect(request.head.error == cases[i].error &&
		                  request_is_accepted(&request) == !cases[i].error &&
		                  request_holds_up(text, strlen(cases[i].text)),
		          "%s", cases[i].text);
	}
}

Test(connect, limits_are_exact)
{
	for (int over = 0; over <= 1; over++) {
		_cleanup_buffer_ struct buffer name = {}, large = {};

		buffer_printf(&name, "CONNECT a%0*d:1 HTTP/1.1\r\n\r\n", TARGET_NAME_MAX - 1 + over,
		              0);
		buffer_printf(&large, LINE "A:%*s\r\n\r\n",
		              HEAD_SIZE_MAX - (int)strlen(LINE) - 6 + over, "");
		cr_expect_eq(request_read((uint8_t *)name.data, name.size).head.error != 0, over);
		cr_expect_eq(request_read((uint8_t *)large.data, large.size).head.error != 0, over);
	}
}

static struct bytes mutate(uint64_t *seed, struct bytes stream)
{
	static const uint8_t telling[] = "\r\n\t :.0a[A";

	for (uint32_t left = sample_random(seed, 3); left; left--) {
		size_t at = sample_random(seed, stream.size),
		       other = sample_random(seed, stream.size);
		struct bytes rest = slice(stream, at + sample_random(seed, 2), SIZE_MAX);

		if (sample_random(seed, 2))
			stream = with_byte(stream, at,
			                   sample_random(seed, 4) ? SAMPLE_PICK(seed, telling)
			                                          : sample_random(seed, 256));
		else
			stream = join(join(slice(stream, 0, at),
			                   slice(stream, other, other + sample_random(seed, 3))),
			              rest);
	}
	return stream;
}

Test(connect, mutants_read_as_regular_expressions_read_them)
{
	size_t seen[HEAD_ADDRESS + 1] = {};
	uint64_t seed = 1;

	for (int round = 0; round < 6000; round++) {
		struct bytes request =
			mutate(&seed, TEXT("CONNECT 1.a.b:43 HTTP/1.1\r\nHost: 1.a.b:43\r\n"
		                           "Content-Length: 0\r\nA: b\r\n\r\nrest"));
		struct bytes answer =
			mutate(&seed, TEXT("HTTP/1.1 407 No\r\nA: b\r\n\r\nrest\n\n"));

		if (!request_holds_up(request.data, request.size) ||
		    !answer_holds_up(answer.data, answer.size))
			cr_assert_fail("round %d", round);
		seen[request_read(request.data, request.size).head.error]++;
	}
	for (size_t i = 0; i < ARRAY_SIZE(seen); i++)
		cr_expect_gt(seen[i], 3, "outcome %zu is hardly tested", i);
}
