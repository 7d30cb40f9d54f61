/* SPDX-License-Identifier: Apache-2.0 */
/* What init does to itself before it forks, so that the command inherits it and cannot undo it. */
#pragma once

#include <linux/landlock.h>
#include <sys/syscall.h>

#include "wire/launch.h"

/* Before this version, any Landlock domain forbids moving a file to another folder. */
#define LANDLOCK_ABI_MIN 2

static inline long landlock_abi(void)
{
	return syscall(SYS_landlock_create_ruleset, NULL, 0, LANDLOCK_CREATE_RULESET_VERSION);
}

/* Leaves it that user, with no capability and no way to gain one. `terminal` may be NULL. */
int confine_privileges(uid_t uid, const char *terminal);
int confine_limits(const struct launch *launch);
/* Landlock: nothing is written outside `writable`, /dev and /proc. */
int confine_writes(const char *const *writable);
int confine_calls(const struct launch *launch);
