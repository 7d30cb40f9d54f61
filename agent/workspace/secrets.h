/* SPDX-License-Identifier: Apache-2.0 */
/* Recognises what the policy denies under any of its names, so that staging can leave it out. */
#pragma once

#include "agent/workspace/tree.h"

struct secret_folder {
	char *path;
	dev_t device;
	bool searched;
};

struct secrets {
	struct string_map paths;
	struct string_map inodes;
	struct secret_folder *folders;
	size_t folder_count;
};

/* `path` is absolute or relative to the workspace, and need not exist. */
void secrets_add(struct secrets *secrets, const char *workspace, const char *path);
bool secrets_match(struct secrets *secrets, const char *path, const struct stat *status);
void secrets_free(struct secrets *secrets);

#define INODE_KEY_SIZE 40

/* Writes a map key for the inode, and returns its length. */
size_t inode_key(char key[INODE_KEY_SIZE], const struct stat *status);
