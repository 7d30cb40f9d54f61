/* SPDX-License-Identifier: Apache-2.0 */
/* Making ext4 images with e2fsprogs. Nothing here ever reads a disk that a guest has written. */
#pragma once

#include "agent/template/sparse.h"
#include "base/error.h"
#include "base/strings.h"

#define DISK_BYTES_MIN (UINT64_C(16) << 20)

/* A folder as a read-only mount of its own, with no mount below it and no symlink followed. */
struct disk_source {
	int tree;
	uint64_t bytes;
	uint64_t inodes;
	bool tight; /* for a disk that is never added to, and has no holes once it is encrypted */
};

/* The caller closes out->tree. */
int disk_open_source(const char *folder, struct disk_source *out, struct error *err);
/* These fill the draft in `folder`, an absolute path. */
int disk_make_root(const char *folder, const struct disk_source *source, struct meter *meter,
                   struct error *err);
int disk_add_hooks(const char *folder, const struct strings *files, struct error *err);
int disk_make_empty(const char *folder, uint64_t bytes, struct error *err);
/* The file of the root disk that lies at that offset, or NULL. The caller frees it. */
char *disk_find_path(const char *folder, uint64_t offset);
