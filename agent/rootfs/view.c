/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/rootfs/view.h"

#include <limits.h>
#include <linux/openat2.h>

#include "base/alloc.h"
#include "base/file.h"

#define SYMLINKS_MAX 40 /* as in the kernel */

const char *view_place_path(const struct view_place *place)
{
	return place->path.size ? place->path.data : "/";
}

void view_place_free(struct view_place *place)
{
	closep(&place->fd);
	buffer_free(&place->path);
}

/* Moves the descriptor to where the path now leads. On failure it stays where it was. */
static int arrive(int root, struct view_place *place)
{
	int fd = file_open_resolved(root, view_place_path(place), O_PATH | O_NOFOLLOW, 0,
	                            RESOLVE_IN_ROOT | RESOLVE_NO_SYMLINKS);

	if (fd < 0)
		return fd;
	closep(&place->fd);
	place->fd = fd;
	return fstat(fd, &place->status) < 0 ? -errno : 0;
}

int view_open(int root, const char *path, struct view_place *out)
{
	view_place_free(out);
	buffer_printf(&out->path, "%s", path);
	return arrive(root, out);
}

static void drop_last_name(struct view_place *place)
{
	if (place->path.size)
		buffer_truncate(&place->path, strrchr(place->path.data, '/') - place->path.data);
}

static int step(int root, const char *name, bool is_last, const struct view_walk *walk,
                struct view_place *place)
{
	int r;

	if (!strcmp(name, ".."))
		drop_last_name(place);
	else if (strcmp(name, ".") != 0)
		buffer_printf(&place->path, "/%s", name);
	r = arrive(root, place);
	if (r == -ENOENT && walk->make)
		r = walk->make(walk->context, place, name, is_last) ?: arrive(root, place);
	if (!r && walk->pass && (!is_last || S_ISLNK(place->status.st_mode)))
		r = walk->pass(walk->context, place);
	return r;
}

/* Leaves the symlink for the folder that its target starts from, and returns what is left to walk.
 */
static int follow(int root, struct view_place *place, const char *rest, char **out)
{
	char target[PATH_MAX];
	ssize_t length = readlinkat(place->fd, "", target, sizeof(target));

	if (length <= 0)
		return length ? -errno : -ENOENT;
	*out = xasprintf("%.*s/%s", (int)length, target, rest);
	drop_last_name(place);
	if (target[0] == '/' && place->path.size)
		buffer_truncate(&place->path, 0);
	return arrive(root, place);
}

int view_resolve(int root, const char *path, const struct view_walk *walk, struct view_place *out)
{
	_cleanup_free_ char *pending = xstrdup(path);
	const char *rest = pending + strspn(pending, "/");
	int links = 0, r;

	view_place_free(out);
	r = arrive(root, out);
	while (!r && *rest) {
		_cleanup_free_ char *name = xstrndup(rest, strcspn(rest, "/"));
		char *expanded = NULL;

		rest += strlen(name);
		rest += strspn(rest, "/");
		r = step(root, name, !*rest, walk ?: &(struct view_walk){}, out);
		if (r < 0 || !S_ISLNK(out->status.st_mode))
			continue;
		r = ++links > SYMLINKS_MAX ? -ELOOP : follow(root, out, rest, &expanded);
		if (expanded) {
			free(pending);
			pending = expanded;
			rest = pending + strspn(pending, "/");
		}
	}
	if (walk && walk->unwalked)
		buffer_printf(walk->unwalked, "%s", rest);
	return r;
}

int view_restrict(int fd, unsigned int flags, unsigned int attributes)
{
	struct mount_attr change = { .attr_set = attributes, .propagation = MS_PRIVATE };

	return mount_setattr(fd, "", AT_EMPTY_PATH | flags, &change, sizeof(change)) < 0 ? -errno
	                                                                                 : 0;
}

int view_clone(int fd, unsigned int flags, unsigned int attributes)
{
	_cleanup_close_ int tree =
		open_tree(fd, "", OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | AT_EMPTY_PATH | flags);
	int r = tree < 0 ? -errno : view_restrict(tree, flags, attributes);

	return r < 0 ? r : TAKE_FD(tree);
}

int view_attach(int tree, int target)
{
	if (move_mount(tree, "", target, "", MOVE_MOUNT_F_EMPTY_PATH | MOVE_MOUNT_T_EMPTY_PATH) < 0)
		return -errno;
	return 0;
}

int view_bind(int source, int target, unsigned int attributes)
{
	_cleanup_close_ int tree = view_clone(source, AT_RECURSIVE, attributes);

	return tree < 0 ? tree : view_attach(tree, target);
}
