/* SPDX-License-Identifier: Apache-2.0 */
/* Files that a sandbox may open, but not unseen: which they are, by path and by inode. */
#pragma once

#include "agent/enforce/enforcer.h"
#include "agent/rootfs/rootfs.h"
#include "agent/workspace/collections.h"

#define WATCHED_FILES_MAX 200000 /* known by inode; any more are known by their paths alone */
#define WATCHED_LINKS_MAX 1024   /* names of files that have several */

struct watched_path {
	char *path; /* as the sandbox names it, free of symlinks */
	enum file_watch watch;
	const struct path_rule *rule; /* or NULL */
};

/* An overlay gives such a file another number at its first write or rename. */
struct watched_link {
	int fd;
	unsigned int watches;
};

struct watched {
	const struct rootfs *rootfs;
	int root;
	char *workspace;       /* free of symlinks too */
	struct strings mounts; /* in the root, but for the masks */
	struct watched_path *paths;
	size_t path_count;
	struct string_map inodes; /* to their watches */
	size_t inode_count;
	struct watched_link *links;
	size_t link_count;
	bool has_links;
	bool overflowed; /* one of the limits was reached */
};

/* The root is whole, and outlives the set. */
int watched_open(struct watched *watched, const struct rootfs *rootfs, const char *workspace);
/* The path need not exist. */
int watched_add(struct watched *watched, const char *path, enum file_watch watch,
                const struct path_rule *rule);
/* Once all are added: learns the files that are there now. */
int watched_survey(struct watched *watched);
void watched_close(struct watched *watched);

/* The watches on an open file, which is at `path` now. */
unsigned int watched_find(const struct watched *watched, int fd, const char *path);
/* The rule of that watch which covers the path, or NULL. */
const struct path_rule *watched_rule(const struct watched *watched, enum file_watch watch,
                                     const char *path);
/* The mount that a path lies on. */
const char *watched_mount_of(const struct watched *watched, const char *path);
/* Whether a watched file may be reached through this mount. */
bool watched_uses_mount(const struct watched *watched, const char *mount);

/* lsm_marks.c: hands all but WATCH_CREDENTIAL to BPF LSM. */
int watched_mark(const struct watched *watched, struct enforcer *enforcer, struct error *err);

/* credential_names.c: whether files of that name tend to hold keys or passwords. */
bool path_looks_like_credential(const char *path);
