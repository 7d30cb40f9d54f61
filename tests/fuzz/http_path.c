/* SPDX-License-Identifier: Apache-2.0 */
#include "tests/fuzz/http_invariants.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	_cleanup_buffer_ struct buffer path = {};

	buffer_append(&path, "/", 1);
	buffer_append(&path, data, size);
	if (path_fault(path.data, path.size))
		abort();
	return 0;
}
