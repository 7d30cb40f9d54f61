/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/image/cache.h"

#include <sys/file.h>
#include <sys/stat.h>

#include "agent/image/protocol.h"
#include "base/alloc.h"
#include "base/file.h"

#define DESCRIPTION_MAX (8U << 20)
#define DRAFT_PREFIX "draft."

static int open_folder(int dir, const char *path)
{
	return file_open_resolved(dir, path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW, 0, 0);
}

static int take_lock(int fd, int flags)
{
	return TEMP_FAILURE_RETRY(flock(fd, LOCK_EX | flags)) < 0 ? -errno : 0;
}

int image_cache_open(const char *state_dir, uid_t user, struct image_cache *cache,
                     struct error *err)
{
	cache->path = xasprintf("%s/images/v1/%u", state_dir, user);
	cache->dir =
		file_make_dirs(AT_FDCWD, cache->path, 0700) ?: open_folder(AT_FDCWD, cache->path);
	return cache->dir < 0 ? error_errno(err, cache->dir, "cannot open %s", cache->path) : 0;
}

void image_cache_close(struct image_cache *cache)
{
	closep(&cache->dir);
	free(cache->path);
}

int image_cache_find(const struct image_cache *cache, const char *digest, struct image *out,
                     struct error *err)
{
	_cleanup_free_ char *path = xasprintf("%s/description", digest_hex(digest));
	_cleanup_buffer_ struct buffer description = {};
	int r = file_read(cache->dir, path, DESCRIPTION_MAX, &description);
	size_t count = 0;

	if (r == -ENOENT)
		return 0;
	if (r == 0 && !digest_is_valid(description.data))
		r = -EBADMSG;
	if (r < 0)
		return error_errno(err, r, "cannot read %s/%s", cache->path, path);

	*out = (struct image){ .root = xasprintf("%s/%s/root", cache->path, digest_hex(digest)),
		               .digest = xstrdup(description.data) };
	for (size_t at = strlen(out->digest) + 1; at < description.size;
	     at += strlen(description.data + at) + 1)
		*ARRAY_PUSH(out->environment, count) = xstrdup(description.data + at);
	*ARRAY_PUSH(out->environment, count) = NULL;
	return 1;
}

int image_cache_lock(const struct image_cache *cache, const char *digest, struct error *err)
{
	_cleanup_free_ char *name = xasprintf("%s.lock", digest_hex(digest));
	_cleanup_close_ int fd = file_open_resolved(cache->dir, name, O_RDWR | O_CREAT, 0600, 0);
	int r = fd < 0 ? fd : take_lock(fd, 0);

	return r < 0 ? error_errno(err, r, "cannot lock %s/%s", cache->path, name) : TAKE_FD(fd);
}

static void remove_abandoned_drafts(DIR *listing)
{
	for (const struct dirent *entry; (entry = readdir(listing));) {
		_cleanup_close_ int fd = -1;

		if (!text_starts_with(entry->d_name, DRAFT_PREFIX))
			continue;
		fd = open_folder(dirfd(listing), entry->d_name);
		if (fd >= 0 && take_lock(fd, LOCK_NB) == 0)
			file_remove_tree(dirfd(listing), entry->d_name);
	}
}

int image_draft_create(const struct image_cache *cache, struct image_draft *draft,
                       struct error *err)
{
	_cleanup_free_ char *path = xasprintf("%s/" DRAFT_PREFIX "XXXXXX", cache->path);
	_cleanup_closedir_ DIR *listing = opendir(cache->path);
	/* Keeps others from taking ours for abandoned before it is locked. */
	int r = listing ? take_lock(dirfd(listing), 0) : error_negative(errno);

	if (r < 0)
		return error_errno(err, r, "cannot lock %s", cache->path);
	remove_abandoned_drafts(listing);
	if (!mkdtemp(path))
		return error_errno(err, errno, "cannot make a folder in %s", cache->path);
	draft->cache = cache;
	snprintf(draft->name, sizeof(draft->name), "%s", strrchr(path, '/') + 1);
	draft->dir = open_folder(cache->dir, draft->name);
	r = draft->dir < 0 ? draft->dir : take_lock(draft->dir, 0);
	return r < 0 ? error_errno(err, r, "cannot lock %s", path) : 0;
}

int image_draft_add_folder(const struct image_draft *draft, const char *name, struct error *err)
{
	int fd = mkdirat(draft->dir, name, 0700) < 0 ? -errno : open_folder(draft->dir, name);

	return fd < 0 ? error_errno(err, fd, "cannot make a folder in %s", draft->cache->path) : fd;
}

int image_draft_publish(struct image_draft *draft, const char *digest,
                        const struct buffer *description, struct error *err)
{
	const struct image_cache *cache = draft->cache;
	int r = file_replace(draft->dir, "description", description->data, description->size, 0600,
	                     false);

	/* What a removal by hand may have left of an earlier entry. */
	r = r ?: file_remove_tree(cache->dir, digest_hex(digest));
	if (r == 0 && (syncfs(draft->dir) < 0 ||
	               renameat(cache->dir, draft->name, cache->dir, digest_hex(digest)) < 0))
		r = -errno;
	if (r < 0)
		return error_errno(err, r, "cannot store it in %s", cache->path);
	closep(&draft->dir);
	draft->cache = NULL;
	return 0;
}

void image_draft_close(struct image_draft *draft)
{
	if (!draft->cache)
		return;
	file_remove_tree(draft->cache->dir, draft->name);
	closep(&draft->dir);
	draft->cache = NULL;
}
