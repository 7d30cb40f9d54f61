/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/workspace/place.h"

#include <string.h>

#include "agent/workspace/content.h"
#include "base/error.h"

int place_find(struct tree_cursor *host, const char *path, struct place *place)
{
	*place = (struct place){ .dir = tree_cursor_seek(host, path), .name = path_name(path) };
	if (place->dir < 0)
		return place->dir;
	if (fstat(place->dir, &place->folder) < 0 ||
	    (fstatat(place->dir, place->name, &place->status, AT_SYMLINK_NOFOLLOW) < 0 &&
	     errno != ENOENT))
		return error_negative(errno);
	return 0;
}

bool place_matches(const struct changes *changes, const struct place *place,
                   const struct change *change, enum side side)
{
	const struct version *version = change_version(change, side);
	_cleanup_close_ int ours = -1, theirs = -1;
	struct stat status;

	if (version->target) {
		_cleanup_free_ char *target = tree_read_link(place->dir, place->name);

		return target && !strcmp(target, version->target);
	}
	if (!S_ISREG(version->mode) || !S_ISREG(place->status.st_mode) ||
	    place->status.st_size != version->size)
		return false;
	ours = changes_open(changes, change, side);
	theirs = tree_open_file(place->dir, place->name, &status);
	return ours >= 0 && theirs >= 0 && content_equal(ours, theirs, version->size) > 0;
}

struct stamp place_stamp(const struct place *place)
{
	const struct stat *status = &place->status;

	return (struct stamp){ status->st_mode, status->st_ino, status->st_size, status->st_mtim };
}

bool place_is_still(const struct place *place, const struct stamp *stamp)
{
	struct stat now;

	if (fstatat(place->dir, place->name, &now, AT_SYMLINK_NOFOLLOW) < 0)
		return errno == ENOENT && !stamp->mode;
	return now.st_mode == stamp->mode && now.st_ino == stamp->inode &&
	       now.st_size == stamp->size && now.st_mtim.tv_sec == stamp->mtime.tv_sec &&
	       now.st_mtim.tv_nsec == stamp->mtime.tv_nsec;
}

int change_merge_modes(const struct change *change, bool force, mode_t host)
{
	mode_t type = change->new.mode & S_IFMT;
	mode_t mask = S_ISDIR(type) ? ACCESSPERMS | S_ISVTX : ACCESSPERMS;
	int old = change->old.mode & mask, new = change->new.mode &mask, theirs = host &mask;

	if ((host & S_IFMT) != type)
		return new;
	/* Both sides made it, unless it is a folder as an unfinished write-back leaves them. */
	if ((change->old.mode & S_IFMT) != type)
		return force || (S_ISDIR(type) && theirs == S_IRWXU) ? new : theirs;
	if (old == new)
		return theirs;
	return force || theirs == old || theirs == new ? new : -1;
}
