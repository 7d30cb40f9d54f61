/* SPDX-License-Identifier: Apache-2.0 */
#include "tests/fuzz/http_invariants.h"

/* The first byte picks a frame for the rest, so that a short run gets past the first line. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static const char *const frames[][2] = {
		{ "", "" },
		{ "GET ", " HTTP/1.1\r\nHost: a\r\n\r\n" },
		{ "POST / HTTP/1.1\r\n", "\r\n\r\n0\r\n\r\n" },
		{ "POST / HTTP/1.1\r\nContent-Length:", "\r\n\r\n0\r\n\r\n" },
		{ "POST / HTTP/1.1\r\nTransfer-Encoding:", "chunked\r\n\r\n0\r\n\r\n" },
		{ "POST / HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n", "\r\n0\r\n\r\n" },
		{ "HTTP/1.1 ", "\r\nContent-Length: 0\r\n\r\n" },
		{ "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n", "\r\n\r\n" },
	};
	_cleanup_buffer_ struct buffer text = {};
	const char *const *frame = frames[size ? *data % ARRAY_SIZE(frames) : 0];

	if (!size)
		return 0;
	buffer_printf(&text, "%s", frame[0]);
	buffer_append(&text, data + 1, size - 1);
	buffer_printf(&text, "%s", frame[1]);
	if (message_fault(text.data, text.size, !strncmp(text.data, "HTTP", 4)))
		abort();
	return 0;
}
