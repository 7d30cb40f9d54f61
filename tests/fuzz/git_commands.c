/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/broker/git/descent.h"
#include "agent/broker/git/pkt_line.h"
#include "agent/broker/git/target.h"
#include "base/alloc.h"
#include "tests/fuzz/git_invariants.h"

#define IDS "0000000000000000000000000000000000000000 1111111111111111111111111111111111111111 "

/* Each piece between two 0xff becomes a pkt-line, so that a short run gets past the framing. */
static void frame(const char *first, const char *data, size_t size, struct buffer *out)
{
	for (size_t at = 0, length; at < size; at += length + 1, first = "") {
		const char *end = memchr(data + at, 0xff, size - at);

		length = end ? (size_t)(end - data) - at : size - at;
		buffer_printf(out, "%04zx%s", length ? length + strlen(first) + 4 : 0, first);
		buffer_append(out, data + at, length);
	}
	buffer_printf(out, PKT_FLUSH "PACK");
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static const char *const starts[] = { "", IDS "refs/heads/a", "push-cert" };
	_cleanup_free_ char *path = xasprintf("/%.*s", (int)size, (const char *)data);
	_cleanup_free_ char *push = xasprintf("%s/git-receive-pack", path);

	for (size_t i = 0; i < ARRAY_SIZE(starts); i++) {
		_cleanup_buffer_ struct buffer body = {};

		frame(starts[i], (const char *)data, size, &body);
		if (!push_holds_up(body.data, body.size))
			abort();
		descent_read_reply(body.data, body.size);
	}
	git_target_of("GET", path, path);
	if (!push_holds_up(size ? data : (const uint8_t *)"", size) ||
	    git_target_of("POST", push, "").service == GIT_NONE)
		abort();
	return 0;
}
