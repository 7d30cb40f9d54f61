/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/daemon/config.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	_cleanup_(config_free) struct config config = {};
	_cleanup_buffer_ struct buffer text = {};
	struct error err = {};

	buffer_append(&text, data, size);
	if (config_parse("a.yaml", &text, &config, &err) < 0 && !*err.message)
		abort();
	return 0;
}
