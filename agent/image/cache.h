/* SPDX-License-Identifier: Apache-2.0 */
/*
 * STATE/images/v1/UID/HEX/ holds `root` and `description`, and appears whole or not at all. Users
 * share nothing: knowing a digest gets nobody an image, and nobody can poison another's.
 */
#pragma once

#include "agent/image/image.h"
#include "base/buffer.h"

struct image_cache {
	char *path;
	int dir;
};

/* A folder of work in progress. Those of processes that died are removed by the next one. */
struct image_draft {
	const struct image_cache *cache;
	char name[32];
	int dir;
};

int image_cache_open(const char *state_dir, uid_t user, struct image_cache *cache,
                     struct error *err);
void image_cache_close(struct image_cache *cache);
/* 1 with the image, 0 if there is none under that digest. */
int image_cache_find(const struct image_cache *cache, const char *digest, struct image *out,
                     struct error *err);
/* Waits until nobody else is unpacking that digest. Closing the result lets the next one in. */
int image_cache_lock(const struct image_cache *cache, const char *digest, struct error *err);

int image_draft_create(const struct image_cache *cache, struct image_draft *draft,
                       struct error *err);
/* Makes a folder in the draft, and returns its descriptor. */
int image_draft_add_folder(const struct image_draft *draft, const char *name, struct error *err);
/* Makes the draft, which has its `root`, the cache's entry for that digest. */
int image_draft_publish(struct image_draft *draft, const char *digest,
                        const struct buffer *description, struct error *err);
/* Removes it, unless it was published. A zeroed struct is fine. */
void image_draft_close(struct image_draft *draft);
