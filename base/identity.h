/* SPDX-License-Identifier: Apache-2.0 */
/* Acting on files with a user's rights instead of our own. */
#pragma once

#include <stddef.h>
#include <sys/types.h>

#define NOBODY 65534 /* the user and the group that own nothing */

struct identity {
	uid_t uid;
	gid_t gid;
	gid_t *groups; /* borrowed */
	size_t group_count;
};

/* Until identity_leave(), the kernel checks this thread's file accesses as that user's. */
int identity_enter(const struct identity *user);
/* Back to the process's own user and group, with no supplementary groups. */
void identity_leave(void);
/* Becomes that user for good. */
int identity_become(const struct identity *user);
