/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Where states are kept: STATE_DIR/kept/UID/NAME.HOLDER.PLACE, each an archive. The folder is that
 * account's, so that it can list and drop them itself, and root trusts nothing in it.
 */
#pragma once

#include <sys/stat.h>

#include "agent/kept/archive.h"

#define LOCKER_FOLDER "kept"
#define LOCKER_STATES_MAX 64 /* of one user in one tenant; the one longest unchanged makes room */

struct locker_key {
	const char *name;
	const char *tenant;
	const char *user;
	const char *account;
	const char *workspace; /* "" for a state that all workspaces share */
};

/* Makes it if need be. Returns a descriptor. */
int locker_open(const char *state_dir, uid_t owner);
/* The caller frees it. */
char *locker_file_name(const struct locker_key *key);
/* Opens one of the owner's archives, and reads its label. -ENOENT if there is none. */
int locker_take(int locker, const char *file, struct stat *status, json_t **label);
/* Readers see the old state or the new, also after a power cut. */
int locker_put(int locker, const struct locker_key *key, const char *sandbox,
               const struct archive_scope *scope);
