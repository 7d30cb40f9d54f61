/* SPDX-License-Identifier: Apache-2.0 */
/*
 * The commands that `corpoclaw exec` asks for. Init forks an attendant for each, which thereby has
 * all of init's confinement, and does for that command what init does for the first.
 */
#pragma once

#include <sys/types.h>

#include "wire/lanes.h"
#include "wire/launch.h"

/* `first` is borrowed. Without a line on INIT_FD_EXECS, the rest does nothing. */
void further_begin(const struct launch *first);
size_t further_prepare_poll(struct pollfd fds[static LANES_POLL_FDS]);
void further_serve(void);
/* Any child of init's but the first command has ended. */
void further_reaped(pid_t pid, int status);
