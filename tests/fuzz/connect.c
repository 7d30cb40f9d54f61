/* SPDX-License-Identifier: Apache-2.0 */
#include "base/buffer.h"
#include "tests/fuzz/connect_invariants.h"

/* The input stands for the whole, and for each part in turn, so that a short run gets deep. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static const char *const frames[][2] = {
		{ "", "" },
		{ "CONNECT ", " HTTP/1.1\r\n\r\n" },
		{ "CONNECT a.b:1 HTTP/1.1\r\n", "\r\n\r\n" },
		{ "CONNECT a.b:1 HTTP/1.1\r\nHost:", "\r\n\r\n" },
		{ "HTTP/1.1 ", "\r\n\r\n" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(frames); i++) {
		_cleanup_buffer_ struct buffer text = {};

		buffer_printf(&text, "%s", frames[i][0]);
		buffer_append(&text, data, size);
		buffer_printf(&text, "%s", frames[i][1]);
		if (!request_holds_up((uint8_t *)text.data, text.size) ||
		    !answer_holds_up((uint8_t *)text.data, text.size))
			abort();
	}
	return 0;
}
