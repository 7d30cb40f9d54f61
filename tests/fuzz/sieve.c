/* SPDX-License-Identifier: Apache-2.0 */
#include "tests/fuzz/sieve_invariants.h"

/* As plain bytes, and as WebSocket frames. The first byte says how they arrive. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	const char *text = (const char *)data + 1;
	size_t step;

	if (!size)
		return 0;
	step = 1 + *data / 2;
	if (sieve_fault(text, size - 1, step) || frames_fault(text, size - 1, *data % 2, step))
		abort();
	return 0;
}
