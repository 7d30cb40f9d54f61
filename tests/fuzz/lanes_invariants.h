/* SPDX-License-Identifier: Apache-2.0 */
/* What must hold of the host's end of the exec line, whatever bytes the sandbox sends. */
#pragma once

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/socket.h>

#include "wire/lanes.h"

static inline void lanes_check_status(struct lanes *lanes, unsigned int lane, unsigned int status)
{
	if (lane > 1 || status > UINT8_MAX || lanes->all[lane].open)
		abort();
}

static inline bool lanes_are_bounded(const struct lanes *lanes)
{
	for (size_t lane = 0; lane < LANES; lane++)
		for (size_t i = 0; i < LANE_STREAMS; i++)
			if (lanes->all[lane].streams[i].arrived.size >
			    (i == LANE_OUTPUT || i == LANE_ERRORS ? LANE_CHUNK : 0))
				return false;
	return lanes->input.size < sizeof(struct lane_frame) + LANE_CHUNK;
}

/* Init reads nothing. Two lanes are open, with endless input, a reader and a lost reader. */
static inline bool lanes_survive(const uint8_t *data, size_t size, size_t piece)
{
	static struct lanes host;
	bool bounded = true;
	int line[2], r = 0;

	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, line) < 0)
		return false;
	lanes_init(&host, line[0], true, lanes_check_status);
	for (unsigned int lane = 0; lane < 2; lane++)
		lanes_open(&host, lane,
		           (const int[]){ open("/dev/zero", O_RDONLY), open("/dev/null", O_WRONLY),
		                          -1, -1, -1 });
	for (size_t at = 0; at < size && !r && bounded;) {
		ssize_t sent = write(line[1], data + at, MIN(piece, size - at));

		at += MAX(sent, 0);
		r = lanes_serve(&host);
		bounded = r < 0 || lanes_are_bounded(&host);
	}
	lanes_free(&host);
	close(line[1]);
	return bounded && (!r || r == -EBADMSG);
}
