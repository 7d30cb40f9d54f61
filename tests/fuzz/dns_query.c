/* SPDX-License-Identifier: Apache-2.0 */
#include "tests/fuzz/dns_invariants.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	if (!dns_query_holds_up(data, size))
		abort();
	return 0;
}
