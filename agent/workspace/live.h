/* SPDX-License-Identifier: Apache-2.0 */
/* The host's folder itself, shared through an idmapped mount. */
#pragma once

#include "agent/workspace/holds.h"
#include "agent/workspace/workspace.h"

#define LIVE_MOUNTS_MAX 2048

struct live {
	int tree; /* the folder without the mounts inside it, and without the id mapping */
	struct identity owner; /* whose files the workload's are */
	struct stat state_dir; /* hidden from the workload, should it lie inside */
	struct strings protected;
	struct string_map before; /* held paths and set-id files -> a stamp of their state */
};

/* `holds->host` is the folder. The caller closes `live` on failure too. */
int live_open(struct live *live, const struct workspace_options *options, struct holds *holds,
              struct error *err);
/* Strips the set-id bits that appeared, and reports held paths that appeared or changed. */
int live_finish(struct live *live, struct holds *holds, struct buffer *report, struct error *err);
/* The first of these, when all that is left is the inventory. */
int live_recover(const char *state_dir, const struct inventory *inventory, struct buffer *report,
                 struct error *err);
void live_close(struct live *live);

/* Mounts the folder `host` so that `owner`'s files are `host_id`'s, and the reverse. */
int idmap_mount(int host, const struct identity *owner, uid_t host_id, const char *mount_dir,
                struct error *err);
