/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/watch/watched.h"

#include <inttypes.h>
#include <linux/magic.h>
#include <mntent.h>
#include <sys/statfs.h>

#include "agent/rootfs/view.h"
#include "agent/workspace/tree.h"
#include "base/alloc.h"
#include "base/text.h"

struct inode_name {
	char text[80];
	bool has_links;
};

struct survey {
	struct watched *watched;
	enum file_watch watch;
};

static int list_mounts(struct watched *watched)
{
	_cleanup_fclose_ FILE *mounts = fopen("/proc/self/mounts", "re");
	const struct mntent *mount;

	if (!mounts)
		return -errno;
	while ((mount = getmntent(mounts))) {
		const char *inside = text_path_below(mount->mnt_dir, watched->rootfs->root);
		_cleanup_free_ char *path = xasprintf("/%s", inside ?: "");

		if (inside && !rootfs_masks(watched->rootfs, path))
			strings_add(&watched->mounts, TAKE_PTR(path));
	}
	strings_sort_unique(&watched->mounts);
	return watched->mounts.count ? 0 : -ENOENT;
}

/* Where the path leads, or would if the rest of it were made. */
static int resolve(int root, const char *path, char **out)
{
	_cleanup_place_ struct view_place place = VIEW_PLACE_NONE;
	_cleanup_buffer_ struct buffer rest = {};
	int r = view_resolve(root, path, &(struct view_walk){ .unwalked = &rest }, &place);

	if (r < 0 && r != -ENOENT && r != -ENOTDIR && r != -ELOOP)
		return r;
	*out = xasprintf("%s%s%s", view_place_path(&place), rest.size ? "/" : "", rest.data ?: "");
	return 0;
}

int watched_open(struct watched *watched, const struct rootfs *rootfs, const char *workspace)
{
	watched->rootfs = rootfs;
	watched->root = open(rootfs->root, O_PATH | O_DIRECTORY | O_CLOEXEC);
	if (watched->root < 0)
		return -errno;
	return resolve(watched->root, workspace, &watched->workspace) ?: list_mounts(watched);
}

int watched_add(struct watched *watched, const char *path, enum file_watch watch,
                const struct path_rule *rule)
{
	char *real = NULL;
	int r = resolve(watched->root, path, &real);

	if (real)
		*ARRAY_PUSH(watched->paths, watched->path_count) =
			(struct watched_path){ real, watch, rule };
	return r;
}

/*
 * A removed file's number is soon another's, so the time of birth is part of the name. On an
 * overlay that moves with the first write, and the lower layer gives up no number.
 */
static int name_inode(int fd, struct inode_name *out)
{
	struct statfs filesystem;
	struct statx status;

	if (statx(fd, "", AT_EMPTY_PATH, STATX_BASIC_STATS | STATX_BTIME, &status) < 0 ||
	    fstatfs(fd, &filesystem) < 0)
		return error_negative(errno);
	if (filesystem.f_type == OVERLAYFS_SUPER_MAGIC || !(status.stx_mask & STATX_BTIME))
		status.stx_btime = (struct statx_timestamp){};
	snprintf(out->text, sizeof(out->text), "%x:%x:%" PRIx64 ":%" PRIx64 ":%x",
	         status.stx_dev_major, status.stx_dev_minor, (uint64_t)status.stx_ino,
	         (uint64_t)status.stx_btime.tv_sec, status.stx_btime.tv_nsec);
	out->has_links = status.stx_nlink > 1;
	return 0;
}

static unsigned int watches_of(const struct watched *watched, const struct inode_name *name)
{
	return string_map_get(&watched->inodes, name->text, strlen(name->text));
}

static void learn_file(struct watched *watched, int fd, enum file_watch watch)
{
	struct inode_name name;

	if (name_inode(fd, &name) < 0)
		return;
	string_map_set(&watched->inodes, name.text, watches_of(watched, &name) | watch);
	watched->inode_count++;
	watched->has_links |= name.has_links;
}

static int open_file(const struct tree_entry *entry)
{
	if (entry->error || !S_ISREG(entry->status.st_mode))
		return -1;
	return openat(entry->dir, entry->name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
}

static int visit_watched(void *context, const struct tree_entry *entry)
{
	const struct survey *survey = context;
	_cleanup_close_ int fd = open_file(entry);

	if (survey->watched->inode_count >= WATCHED_FILES_MAX)
		return -E2BIG;
	if (fd >= 0)
		learn_file(survey->watched, fd, survey->watch);
	return 0;
}

static int visit_workspace(void *context, const struct tree_entry *entry)
{
	struct watched *watched = context;
	_cleanup_close_ int fd = entry->status.st_nlink > 1 ? open_file(entry) : -1;
	struct inode_name name;

	if (fd < 0 || name_inode(fd, &name) < 0 || !watches_of(watched, &name))
		return 0;
	if (watched->link_count == WATCHED_LINKS_MAX)
		return -E2BIG;
	*ARRAY_PUSH(watched->links, watched->link_count) =
		(struct watched_link){ TAKE_FD(fd), watches_of(watched, &name) };
	return 0;
}

int watched_survey(struct watched *watched)
{
	_cleanup_place_ struct view_place place = VIEW_PLACE_NONE;
	int r = 0;

	for (size_t i = 0; i < watched->path_count; i++) {
		const struct watched_path *entry = &watched->paths[i];

		if (entry->watch == WATCH_CREDENTIAL ||
		    view_open(watched->root, entry->path, &place) < 0)
			continue;
		if (S_ISREG(place.status.st_mode))
			learn_file(watched, place.fd, entry->watch);
		else if (S_ISDIR(place.status.st_mode))
			watched->overflowed |=
				tree_walk(place.fd, visit_watched,
			                  &(struct survey){ watched, entry->watch }) < 0;
	}
	if (watched->has_links && !(r = view_open(watched->root, watched->workspace, &place)))
		watched->overflowed |= tree_walk(place.fd, visit_workspace, watched) < 0;
	return r;
}

void watched_close(struct watched *watched)
{
	for (size_t i = 0; i < watched->path_count; i++)
		free(watched->paths[i].path);
	for (size_t i = 0; i < watched->link_count; i++)
		close(watched->links[i].fd);
	free(watched->paths);
	free(watched->links);
	free(watched->workspace);
	strings_free(&watched->mounts);
	string_map_free(&watched->inodes);
	closep(&watched->root);
	*watched = (struct watched){ .root = -1 };
}

unsigned int watched_find(const struct watched *watched, int fd, const char *path)
{
	struct inode_name name, other;
	unsigned int watches = 0;

	for (size_t i = 0; i < watched->path_count; i++)
		if (text_path_below(path, watched->paths[i].path))
			watches |= watched->paths[i].watch;
	if (!path_looks_like_credential(path))
		watches &= ~WATCH_CREDENTIAL;
	if (!watched->inode_count || name_inode(fd, &name) < 0)
		return watches;
	watches |= watches_of(watched, &name);
	for (size_t i = 0; i < watched->link_count; i++)
		if ((watched->links[i].watches & ~watches) &&
		    name_inode(watched->links[i].fd, &other) == 0 && !strcmp(other.text, name.text))
			watches |= watched->links[i].watches;
	return watches;
}

const struct path_rule *watched_rule(const struct watched *watched, enum file_watch watch,
                                     const char *path)
{
	for (size_t i = 0; i < watched->path_count; i++)
		if (watched->paths[i].watch == watch &&
		    text_path_below(path, watched->paths[i].path))
			return watched->paths[i].rule;
	return NULL;
}

const char *watched_mount_of(const struct watched *watched, const char *path)
{
	for (size_t i = watched->mounts.count; i--;)
		if (text_path_below(path, watched->mounts.items[i]))
			return watched->mounts.items[i];
	return "/";
}

bool watched_uses_mount(const struct watched *watched, const char *mount)
{
	if (watched->has_links && text_path_below(mount, watched->workspace))
		return true;
	for (size_t i = 0; i < watched->path_count; i++)
		if (text_path_below(mount, watched->paths[i].path) ||
		    !strcmp(mount, watched_mount_of(watched, watched->paths[i].path)))
			return true;
	return false;
}
