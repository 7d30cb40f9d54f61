/* SPDX-License-Identifier: Apache-2.0 */
/* The watched paths as marks for BPF LSM: on what is there, and on its name. */
#include <sys/random.h>

#include "agent/rootfs/view.h"
#include "agent/watch/watched.h"
#include "base/text.h"

/* A marked file stays open for good: were it freed, its address could become another inode's. */
static int mark_existing(const struct watched *watched, struct enforcer *enforcer, const char *path,
                         struct file_mark mark)
{
	_cleanup_place_ struct view_place place = VIEW_PLACE_NONE;

	if (view_open(watched->root, path, &place) < 0)
		return 0;
	return enforcer_mark_file(enforcer, TAKE_FD(place.fd), 0, mark);
}

static int mark_name(const struct watched *watched, struct enforcer *enforcer, const char *path,
                     struct file_mark mark)
{
	_cleanup_place_ struct view_place top = VIEW_PLACE_NONE;
	const char *mount = watched_mount_of(watched, path), *names = text_path_below(path, mount);

	if (!*names || view_open(watched->root, mount, &top) < 0)
		return 0;
	return enforcer_mark_names(enforcer, TAKE_FD(top.fd), names, mark);
}

/* A mark covers its own filesystem, so each mount in a watched folder needs one too. */
static int mark_path(const struct watched *watched, struct enforcer *enforcer,
                     const struct watched_path *entry)
{
	const struct file_mark mark = { .watches = entry->watch };
	int r = mark_existing(watched, enforcer, entry->path, mark);

	for (size_t i = 0; !r && i < watched->mounts.count; i++)
		if (text_path_below(watched->mounts.items[i], entry->path))
			r = mark_existing(watched, enforcer, watched->mounts.items[i], mark);
	return r ?: mark_name(watched, enforcer, entry->path, mark);
}

int watched_mark(const struct watched *watched, struct enforcer *enforcer, struct error *err)
{
	struct sandbox *state = enforcer->state;
	int r = 0;

	if (!state->names_seed && getrandom(&state->names_seed, sizeof(state->names_seed), 0) < 0)
		return error_errno(err, errno, "cannot get random bytes");
	for (size_t i = 0; !r && i < watched->path_count; i++) {
		if (watched->paths[i].watch == WATCH_CREDENTIAL)
			continue;
		r = mark_path(watched, enforcer, &watched->paths[i]);
		state->has_marked_files = state->has_watched_files = true;
	}
	for (size_t i = 0; !r && i < watched->link_count; i++)
		r = enforcer_mark_file(enforcer, watched->links[i].fd, 0,
		                       (struct file_mark){ .watches = watched->links[i].watches });
	return r < 0 ? error_errno(err, r, "cannot mark the watched files") : 0;
}
