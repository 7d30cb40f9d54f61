/* SPDX-License-Identifier: Apache-2.0 */
#include "tests/fuzz/tools_invariants.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	const char *fault = tools_fault(data, size);

	if (fault) {
		fprintf(stderr, "%s\n", fault);
		abort();
	}
	return 0;
}
