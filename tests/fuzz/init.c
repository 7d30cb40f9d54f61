/* SPDX-License-Identifier: Apache-2.0 */
/* Both ends of the conversation between a plugin and its init. */
#include <string.h>
#include <sys/socket.h>

#include "plugins/oci/control.h"
#include "wire/launch.h"

static void decode_launch(const uint8_t *data, size_t size)
{
	_cleanup_(launch_free) struct launch launch;
	_cleanup_buffer_ struct buffer again = {};

	if (launch_decode(data, size, &launch) < 0)
		return;
	launch_encode(&launch, &again);
	if (again.size != size || memcmp(again.data, data, size) != 0)
		abort();
}

static void receive_status(const uint8_t *data, size_t size)
{
	struct error err;
	int pair[2], r;

	if (socketpair(AF_UNIX, SOCK_STREAM, 0, pair) < 0 ||
	    write(pair[1], data, MIN(size, 64)) < 0)
		abort();
	close(pair[1]);
	r = control_receive_status(&(struct control){ .fd = pair[0] }, &err);
	if (r == -EAGAIN || r > UINT8_MAX)
		abort();
	close(pair[0]);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	decode_launch(data, size);
	receive_status(data, size);
	return 0;
}
