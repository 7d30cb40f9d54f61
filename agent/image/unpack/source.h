/* SPDX-License-Identifier: Apache-2.0 */
/* The files that an image consists of, whether they lie in a folder or in an archive. */
#pragma once

#include "agent/image/unpack/stream.h"

struct source_member;

/* Zero it first. */
struct source {
	bool is_folder;
	int fd; /* borrowed: the folder's socket, or the archive in its plain form */
	struct source_member *members;
	size_t member_count;
};

/* protocol.h describes the two descriptors. */
int source_open(struct source *source, int fd, int scratch, struct error *err);
/* The caller closes blob->fd. */
int source_find(const struct source *source, const char *name, struct blob *blob,
                struct error *err);
void source_free(struct source *source);
