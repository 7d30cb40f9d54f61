/* SPDX-License-Identifier: Apache-2.0 */
#include "base/alloc.h"
#include "tests/fuzz/dns_invariants.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	_cleanup_free_ char *text = xstrndup((const char *)data, size);

	if (!dns_servers_hold_up(text))
		abort();
	return 0;
}
