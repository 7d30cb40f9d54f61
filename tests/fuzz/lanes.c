/* SPDX-License-Identifier: Apache-2.0 */
/* The frames that a sandbox's init sends on the exec line. */
#include "tests/fuzz/lanes_invariants.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	if (size && !lanes_survive(data + 1, size - 1, 1 + (size_t)data[0] * data[0]))
		abort();
	return 0;
}
