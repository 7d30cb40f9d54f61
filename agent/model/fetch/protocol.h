/* SPDX-License-Identifier: Apache-2.0 */
/* Root starts `model-fetch URL OFFSET`, which writes the body from that byte on. */
#pragma once

#include "base/spawn.h"

#define FETCH_PROGRAM "model-fetch"

enum {
	/* The proxy and the hosts that need none, each ended by a NUL; then any roots, as PEM. */
	FETCH_ORDER_FD = SPAWN_FIRST_FD,
	FETCH_BODY_FD,
	FETCH_COMPLAINTS_FD,
};
