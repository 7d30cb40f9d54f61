/* SPDX-License-Identifier: Apache-2.0 */
/* The next version of a host file, written beside it under another name. */
#pragma once

#include "agent/workspace/changes.h"

#define DRAFT_NAME_SIZE 128

struct draft {
	int dir;
	char name[DRAFT_NAME_SIZE];
	mode_t mode;
	uid_t uid; /* -1 leaves both to the kernel */
	gid_t gid;
	const char *replaces; /* the regular file whose extended attributes it takes on, or NULL */
	bool flush;
};

void draft_name(char name[DRAFT_NAME_SIZE], const char *id, const struct change *change);
/* Writes the new version of the change, a regular file or a symlink. */
int draft_write(const struct draft *draft, const struct changes *changes,
                const struct change *change);
/* As far as the caller's rights and the filesystem go: a user cannot give a file away. */
void draft_set_owner(int fd, uid_t uid, gid_t gid);
