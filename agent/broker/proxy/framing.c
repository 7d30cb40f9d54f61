/* SPDX-License-Identifier: Apache-2.0 */
#include <inttypes.h>

#include "agent/broker/proxy/message.h"

void http_write_body(struct buffer *out, bool chunked, const void *data, size_t size, bool last)
{
	if (chunked && size)
		buffer_printf(out, "%zx\r\n", size);
	buffer_append(out, data, size);
	if (chunked && size)
		buffer_append(out, "\r\n", 2);
	if (chunked && last)
		buffer_append(out, "0\r\n\r\n", 5);
}

void http_write_framing(struct buffer *out, bool chunked, int64_t length)
{
	char number[24];

	if (chunked) {
		header_write(out, "Transfer-Encoding", "chunked");
	} else if (length != LENGTH_UNKNOWN) {
		snprintf(number, sizeof(number), "%" PRId64, length);
		header_write(out, "Content-Length", number);
	}
}
