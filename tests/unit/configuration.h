/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

#include "agent/daemon/config.h"
#include "base/buffer.h"

/* Reads the text that printf() would make as an agent's configuration, from the file a.yaml. */
#define CONFIGURE(out, err, ...)                           \
	({                                                 \
		_cleanup_buffer_ struct buffer yaml_ = {}; \
                                                           \
		buffer_printf(&yaml_, __VA_ARGS__);        \
		config_parse("a.yaml", &yaml_, out, err);  \
	})
