/* SPDX-License-Identifier: Apache-2.0 */
#include <criterion/criterion.h>

#include "tests/fuzz/http_invariants.h"
#include "tests/unit/broker/dice.h"
#include "tests/unit/timeout.h"

#define POST "POST / HTTP/1.1\r\n"
#define OK "HTTP/1.1 200 OK\r\n"
#define CHUNKED "Transfer-Encoding: chunked\r\n\r\n"
#define NOTHING "0\r\n\r\n"

TestSuite(http_messages, .timeout = TEST_TIMEOUT_S);

static bool is_refused(const char *text)
{
	_cleanup_(http_message_clear) struct http_message message = { .is_reply = !strncmp(
									      text, "HTTP", 4) };
	_cleanup_buffer_ struct buffer in = {}, body = {};

	buffer_printf(&in, "%s", text);
	http_read_head(&message, &in);
	if (message.has_head)
		http_read_body(&message, &in, false, &body);
	return message.fault;
}

Test(http_messages, one_is_written_anew_and_ends_where_the_next_begins)
{
	static const char *const cases[][2] = {
		{ "GET /a?b HTTP/1.0\r\nA:\r\nB: \t x y \r\nConnection: c\r\nC: 1\r\n\r\n",
		  "GET /a?b HTTP/1.1\r\nA: \r\nB: x y\r\nContent-Length: 0\r\n\r\n" },
		{ POST "Content-Length: 02\r\n\r\nhi", POST "Content-Length: 2\r\n\r\nhi" },
		{ POST "transfer-encoding:  Chunked \r\n\r\n1\r\n\n\r\n01\r\n\r\r\n" NOTHING,
		  POST "Content-Length: 2\r\n\r\n\n\r" },
		{ OK CHUNKED "2\r\nhi\r\n0\r\nSet-Cookie: a\r\n\r\n",
		  OK "Content-Length: 2\r\n\r\nhi" },
		{ "HTTP/1.1 304\r\nContent-Length: 9\r\n\r\n",
		  "HTTP/1.1 304 \r\nContent-Length: 0\r\n\r\n" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		_cleanup_buffer_ struct buffer in = {}, out = {};
		bool is_reply = *cases[i][0] == 'H';

		buffer_printf(&in, "%sGET /next", cases[i][0]);
		cr_assert_eq(rewrite_message(in.data, in.size, is_reply, SIZE_MAX, &out),
		             strlen(cases[i][0]), "case %zu", i);
		cr_expect_str_eq(out.data, cases[i][1]);
		cr_expect_null(message_fault(in.data, in.size, is_reply));
	}
}

Test(http_messages, ambiguous_framing_is_refused_both_ways)
{
	static const char *const cases[] = {
		"Content-Length: 5\r\n" CHUNKED NOTHING,
		"Transfer-Encoding: chunked\r\nContent-Length: 5\r\n\r\n" NOTHING,
		"Content-Length: 0\r\nContent-Length: 0\r\n\r\n",
		"Content-Length: 0, 0\r\n\r\n",
		"Content-Length: +0\r\n\r\n",
		"Content-Length: 0x0\r\n\r\n",
		"Content-Length: 1 1\r\n\r\n",
		"Content-Length:\r\n\r\n",
		"Content-Length: 18446744073709551617\r\n\r\n",
		"Content-Length : 0\r\n\r\n",
		" Content-Length: 0\r\n\r\n",
		"Transfer-Encoding: gzip, chunked\r\n\r\n" NOTHING,
		"Transfer-Encoding: chunked, chunked\r\n\r\n" NOTHING,
		"Transfer-Encoding: identity\r\n\r\n",
		"Transfer-Encoding: chunkedx\r\n\r\n",
		"Transfer-Encoding:\r\n\r\n",
		"Transfer-Encoding:\r\n chunked\r\n\r\n" NOTHING,
		"Transfer-Encoding\t: chunked\r\n\r\n" NOTHING,
		"Transfer-Encoding: chunked\r\n" CHUNKED NOTHING,
		"A: b\r\n Content-Length: 0\r\n\r\n",
		"A: b\r\n\t\r\n\r\n",
		"A: \rx" CHUNKED NOTHING,
		"A: b\nContent-Length: 0\r\n\r\n",
		"A: b\r\n\rX",
		"A: b\v\r\n\r\n",
		": b\r\n\r\n",
		"A\r\n\r\n",
		CHUNKED "1\nx\r\n" NOTHING,
		CHUNKED "1\r\nx\n" NOTHING,
		CHUNKED "1\r\nxyz" NOTHING,
		CHUNKED "1 \r\nx\r\n" NOTHING,
		CHUNKED "1;a=\"\n\"\r\nx\r\n" NOTHING,
		CHUNKED "1;a\r\nx\r\n" NOTHING,
		CHUNKED "0x1\r\nx\r\n" NOTHING,
		CHUNKED "-1\r\nx\r\n" NOTHING,
		CHUNKED "10000000000000001\r\nx\r\n" NOTHING,
		CHUNKED "0\r\n\n",
	};

	for (size_t i = 0; i < 2 * ARRAY_SIZE(cases); i++) {
		_cleanup_buffer_ struct buffer text = {};

		buffer_printf(&text, "%s%s", i % 2 ? OK : POST, cases[i / 2]);
		cr_expect(is_refused(text.data), "%s", text.data);
	}
}

Test(http_messages, so_is_an_odd_first_line_or_a_request_with_trailers)
{
	static const char *const cases[] = {
		/* NOLINTBEGIN(bugprone-suspicious-missing-comma) */
		"GET /\r\n\r\n",
		"CONNECT \r\n\r\n",
		"GET  / HTTP/1.1\r\n\r\n",
		"GET /  HTTP/1.1\r\n\r\n",
		"GET /a\tb HTTP/1.1\r\n\r\n",
		"GET / HTTP/2.0\r\n\r\n",
		"GET / RTSP/1.0\r\n\r\n",
		"get / HTTP/1.1\r\n\r\n",
		"\r\nGET / HTTP/1.1\r\n\r\n",
		"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n",
		"POST / HTTP/1.0\r\n" CHUNKED NOTHING,
		POST CHUNKED "0\r\nAuthorization: x\r\n\r\n",
		"HTTP/1.1 20 OK\r\n\r\n",
		"HTTP/1.1 0200 OK\r\n\r\n",
		"HTTP/2.0 200 OK\r\n\r\n",
		/* NOLINTEND(bugprone-suspicious-missing-comma) */
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
		cr_expect(is_refused(cases[i]), "%s", cases[i]);
}

Test(http_messages, heads_and_framing_have_limits)
{
	_cleanup_buffer_ struct buffer many = {}, large = {}, zeros = {};

	buffer_printf(&many, POST);
	for (int i = 0; i < HEAD_FIELDS_MAX; i++)
		buffer_printf(&many, "A: b\r\n");
	buffer_printf(&many, "\r\n");
	cr_expect_not(is_refused(many.data));
	buffer_truncate(&many, many.size - 2);
	buffer_printf(&many, "A: b\r\n\r\n");
	cr_expect(is_refused(many.data));
	buffer_printf(&large, POST "A: %0*d", HEAD_SIZE_MAX, 0);
	cr_expect(is_refused(large.data));
	buffer_printf(&zeros, POST CHUNKED "%0*d", HEAD_SIZE_MAX + 1, 0);
	cr_expect(is_refused(zeros.data));
}

Test(http_messages, what_is_accepted_has_one_reading)
{
	static const char *const fields[] = {
		"A: b\r\n",
		"Content-Length: 5\r\n",
		"Transfer-Encoding: chunked\r\n",
		"Connection: a\r\n",
		"Connection: upgrade\r\nUpgrade: x\r\n",
		"Connection: content-length\r\n",
		"A:",
		" ",
		"\r\n",
		"\r",
	};
	static const char *const chunks[] = { "1\r\nx\r\n", "2\r\n\r\n\r\n", "0\r\n",
		                              "\r\n",       "A: b\r\n",      ";" };
	unsigned int seed = 3;

	for (int i = 0; i < 5000; i++) {
		_cleanup_buffer_ struct buffer text = {};
		const char *fault;

		buffer_printf(&text, i % 2 ? OK : POST);
		DICE_TEXT(&seed, 4, fields, &text);
		buffer_printf(&text, i % 3 ? CHUNKED : "\r\n");
		DICE_TEXT(&seed, 4, chunks, &text);
		buffer_printf(&text, NOTHING);
		fault = message_fault(text.data, text.size, i % 2);
		cr_assert_null(fault, "%s: %s", text.data, fault);
	}
}
