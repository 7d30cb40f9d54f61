/* SPDX-License-Identifier: Apache-2.0 */
#include "tests/fuzz/secret_invariants.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	for (enum secret_form form = SECRET_FOR_HEADER; form <= SECRET_ROOTS; form++)
		check_secret_value((const char *)data, size, "", form);
	check_secret_value((const char *)data, size, "a.b", SECRET_FOR_HEADER);
	check_broker_report(data, size);
	return 0;
}
