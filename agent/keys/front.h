/* SPDX-License-Identifier: Apache-2.0 */
/* What corpoclaw-key-front is started with. Its argument is the number of listeners. */
#pragma once

#include "base/spawn.h"

enum {
	FRONT_DESK_FD = SPAWN_FIRST_FD,
	FRONT_CERTIFICATE_FD,
	FRONT_KEY_FD,
	FRONT_FIRST_LISTENER_FD,
};
