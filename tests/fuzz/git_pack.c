/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/broker/git/delta.h"
#include "agent/broker/git/pkt_line.h"
#include "tests/fuzz/git_invariants.h"

/* No commit has the second name, so nothing may ever prove this. */
#define COMMAND                                     \
	"1111111111111111111111111111111111111111 " \
	"2222222222222222222222222222222222222222 refs/heads/a"

/* Each piece between two 0xff becomes an object: a byte for its type, then what is deflated. */
static void add_objects(const uint8_t *data, size_t size, struct buffer *out)
{
	size_t previous = out->size;

	for (size_t at = 0, length; at < size; at += length + 1) {
		const uint8_t *end = memchr(data + at, 0xff, size - at);
		size_t start = out->size;
		uint8_t header[2], packed[1024];
		uLongf room = sizeof(packed);

		length = end ? (size_t)(end - data) - at : size - at;
		if (!length || compress2(packed, &room, data + at + 1, length - 1, 0) != Z_OK)
			continue;
		header[0] = data[at] & 0x70;
		header[1] = (start - previous) & 0x7f;
		buffer_append(out, header, header[0] == 0x60 ? 2 : 1);
		buffer_append(out, packed, room);
		previous = start;
	}
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	const struct buffer base = { .data = "0123456789", .size = 10 };
	const struct buffer delta = { .data = (char *)data, .size = size };
	_cleanup_buffer_ struct buffer patched = {};

	delta_apply(&base, &delta, 100, &patched);
	if (patched.size > 100)
		abort();
	for (int raw = 0; raw < 2; raw++) {
		_cleanup_(trial_free) struct trial trial = {};
		_cleanup_buffer_ struct buffer body = {};

		pkt_printf(&body, COMMAND);
		buffer_append(&body, PKT_FLUSH "PACK\0\0\0\2\0\0\0\7", 16);
		if (raw)
			buffer_append(&body, data, size);
		else
			add_objects(data, size, &body);
		run_trial(&trial, body.data, body.size, 1 + size % 64);
		if (!trial.is_over || trial.fault || trial_passes(&trial))
			abort();
	}
	return 0;
}
