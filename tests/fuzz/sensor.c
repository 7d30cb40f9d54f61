/* SPDX-License-Identifier: Apache-2.0 */
/* The input is one message of gVisor's trace sink. The process tree carries over. */
#include "tests/fuzz/sensor_invariants.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	_cleanup_buffer_ struct buffer answer = {};
	static struct gvisor_parser parser;

	gvisor_parse_handshake(data, size, &answer);
	feed_sensor(&parser, data, size);
	return 0;
}
