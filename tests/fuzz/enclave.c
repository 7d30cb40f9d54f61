/* SPDX-License-Identifier: Apache-2.0 */
#include "tests/fuzz/enclave_invariants.h"
#include "tests/fuzz/strand_invariants.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	_cleanup_(enclave_settings_free) struct enclave_settings settings = {};
	_cleanup_buffer_ struct buffer merged = {};
	struct error err = {};

	check_vetted_plan(data, size);
	pack_sample_plan(data, size, &merged);
	check_vetted_plan((uint8_t *)merged.data, merged.size);
	enclave_insist(!parse_enclave(data, size, &settings, &err) || *err.message);
	check_strands(data, size);
	check_packed_frame(data, size);
	return 0;
}
