/* SPDX-License-Identifier: Apache-2.0 */
#include <stdlib.h>

#include "tests/fuzz/hello_invariants.h"

#define BEFORE_EXTENSIONS 49

static void put_length(uint8_t *at, size_t length)
{
	at[0] = length >> 8;
	at[1] = length;
}

/* Three nested lengths that add up are too much for a short run to find. */
static bool holds_up_as_extensions(const uint8_t *data, size_t size, size_t segment_size)
{
	static uint8_t stream[TLS_RECORD_MAX] = { TLS_HANDSHAKE, 3, 1, [5] = TLS_CLIENT_HELLO };
	size_t total = MIN(BEFORE_EXTENSIONS + size, sizeof(stream));

	put_length(stream + 3, total - 5);
	put_length(stream + 7, total - 9);
	put_length(stream + BEFORE_EXTENSIONS - 2, total - BEFORE_EXTENSIONS);
	memcpy(stream + BEFORE_EXTENSIONS, data, total - BEFORE_EXTENSIONS);
	return hello_holds_up(stream, total, segment_size);
}

/* The first byte gives the size of a segment. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	if (size && (!hello_holds_up(data + 1, size - 1, data[0] + 1) ||
	             !holds_up_as_extensions(data + 1, size - 1, data[0] + 1)))
		abort();
	return 0;
}
