/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Four passes: remove, from the leaves up; make folders and write drafts; once those are on disk,
 * rename them into place; then give folders their modes, which may forbid writing.
 */
#include "agent/workspace/apply.h"

#include <inttypes.h>
#include <sys/fsuid.h>

#include "agent/workspace/content.h"
#include "agent/workspace/draft.h"
#include "agent/workspace/place.h"
#include "base/alloc.h"

struct step {
	struct stamp compared;
	bool drafted;
	bool keeps_something; /* a folder with a change inside that was not made */
};

struct unlocked_folder {
	char *path;
	mode_t mode;
};

struct apply {
	struct changes *changes;
	struct step *steps;
	const char *id;
	bool force;
	bool few;
	uid_t uid;
	dev_t device;
	struct tree_cursor host;
	struct string_map linked; /* a link group and its attributes -> 1 + its first draft */
	struct unlocked_folder *unlocked;
	size_t unlocked_count;
};

static struct step *step_of(const struct apply *apply, const struct change *change)
{
	return &apply->steps[change - apply->changes->items];
}

static bool is_gone(int error)
{
	return error == -ENOENT || error == -ENOTDIR || error == -ELOOP;
}

/* The workload can have made its own read-only folder writable for a while. So can we. */
static void place_unlock(struct apply *apply, const struct place *place)
{
	mode_t mode = place->folder.st_mode & ALLPERMS;

	if (!(mode & S_IWUSR) && apply->uid != 0 && fchmod(place->dir, mode | S_IWUSR) == 0)
		*ARRAY_PUSH(apply->unlocked, apply->unlocked_count) =
			(struct unlocked_folder){ xstrdup(apply->host.folder), mode };
}

/* Each pass returns the change's next state, or -errno. */

static int pass_remove(struct apply *apply, const struct change *change)
{
	bool folder = S_ISDIR(change->old.mode), replaced = change->new.mode;
	struct step *step = step_of(apply, change);
	struct place place;
	int r;

	if (!change->old.mode || (replaced && folder == S_ISDIR(change->new.mode)))
		return CHANGE_PENDING;
	r = place_find(&apply->host, change->path, &place);
	if (r < 0 && !is_gone(r))
		return r;
	if (!place.status.st_mode)
		return replaced ? CHANGE_PENDING : CHANGE_NEEDLESS;
	if (folder != S_ISDIR(place.status.st_mode))
		return replaced ? CHANGE_PENDING : CHANGE_CONFLICT;
	step->compared = place_stamp(&place);
	if (!folder && !apply->force &&
	    !(place_matches(apply->changes, &place, change, SIDE_OLD) &&
	      place_is_still(&place, &step->compared)))
		return CHANGE_CONFLICT;

	place_unlock(apply, &place);
	if (unlinkat(place.dir, place.name, folder ? AT_REMOVEDIR : 0) == 0)
		return replaced ? CHANGE_PENDING : CHANGE_APPLIED;
	if (errno != ENOTEMPTY && errno != EEXIST)
		return -errno;
	/* It holds a change that waits, or something that the workload never had. */
	if (replaced)
		return CHANGE_CONFLICT;
	return step->keeps_something ? CHANGE_PENDING : CHANGE_NEEDLESS;
}

static int make_folder(struct apply *apply, const struct change *change, const struct place *place)
{
	_cleanup_close_ int fd = -1;

	if (S_ISDIR(place->status.st_mode))
		return CHANGE_PENDING;
	if (!apply->force && (place->status.st_mode || S_ISDIR(change->old.mode)))
		return CHANGE_CONFLICT;
	place_unlock(apply, place);
	if ((place->status.st_mode && unlinkat(place->dir, place->name, 0) < 0) ||
	    mkdirat(place->dir, place->name, S_IRWXU) < 0)
		return -errno;
	fd = tree_open_folder(place->dir, place->name);
	if (fd < 0)
		return fd;
	if (apply->uid == 0)
		draft_set_owner(fd, place->folder.st_uid, place->folder.st_gid);
	return CHANGE_PENDING;
}

/* Hard links stay links, or a small layer could fill the host's disk with copies. */
static bool link_to_draft(struct apply *apply, const struct change *change,
                          const struct draft *draft)
{
	_cleanup_free_ char *key = xasprintf("%" PRIx64 ":%o:%x:%x", change->link_group,
	                                     draft->mode, draft->uid, draft->gid);
	int64_t first = string_map_get(&apply->linked, key, strlen(key));

	if (first) {
		const struct change *other = &apply->changes->items[first - 1];
		_cleanup_cursor_ struct tree_cursor cursor = { .root = apply->host.root };
		int dir = tree_cursor_seek(&cursor, other->path);
		char name[DRAFT_NAME_SIZE];

		draft_name(name, apply->id, other);
		if (dir >= 0 && linkat(dir, name, draft->dir, draft->name, 0) == 0)
			return true;
	}
	string_map_set(&apply->linked, key, change - apply->changes->items + 1);
	return false;
}

static int make_draft(struct apply *apply, const struct change *change, const struct place *place)
{
	const struct stat *host = &place->status;
	int mode = change_merge_modes(change, apply->force, host->st_mode), r = 0;
	struct draft draft = { .dir = place->dir, .mode = mode, .uid = -1, .gid = -1 };
	bool expected = change->old.mode && !S_ISDIR(change->old.mode);

	draft_name(draft.name, apply->id, change);
	if (S_ISDIR(host->st_mode) || mode < 0)
		return CHANGE_CONFLICT;
	if (host->st_mode && place_matches(apply->changes, place, change, SIDE_NEW)) {
		if ((host->st_mode & ACCESSPERMS) == draft.mode)
			return CHANGE_NEEDLESS;
	} else if (!apply->force && (host->st_mode || expected) &&
	           !place_matches(apply->changes, place, change, SIDE_OLD)) {
		return CHANGE_CONFLICT;
	}

	if (host->st_mode || apply->uid == 0) {
		draft.uid = host->st_mode ? host->st_uid : place->folder.st_uid;
		draft.gid = host->st_mode ? host->st_gid : place->folder.st_gid;
	}
	draft.replaces = S_ISREG(host->st_mode) ? place->name : NULL;
	draft.flush = apply->few || place->folder.st_dev != apply->device;
	place_unlock(apply, place);
	if (!change->link_group || !link_to_draft(apply, change, &draft))
		r = draft_write(&draft, apply->changes, change);
	step_of(apply, change)->compared = place_stamp(place);
	step_of(apply, change)->drafted = r == 0;
	return r < 0 ? r : CHANGE_PENDING;
}

/* Brings back the folders that the host has removed. */
static void make_parents(struct apply *apply, const char *path)
{
	for (const char *slash = strchr(path, '/'); slash; slash = strchr(slash + 1, '/')) {
		_cleanup_free_ char *prefix = xstrndup(path, slash - path);
		struct change folder = { .path = prefix };
		_cleanup_close_ int fd = -1;
		struct place place;

		if (place_find(&apply->host, prefix, &place) < 0 || place.status.st_mode)
			continue;
		make_folder(apply, &folder, &place);
		fd = tree_open_folder(place.dir, place.name);
		if (fd >= 0)
			fchmod(fd, place.folder.st_mode & (ACCESSPERMS | S_ISGID));
	}
}

static int pass_prepare(struct apply *apply, const struct change *change)
{
	struct place place;
	int r;

	if (!change->new.mode)
		return CHANGE_PENDING;
	r = place_find(&apply->host, change->path, &place);
	if (r == -ENOENT && apply->force) {
		make_parents(apply, change->path);
		r = place_find(&apply->host, change->path, &place);
	}
	if (r < 0)
		return is_gone(r) ? CHANGE_CONFLICT : r;
	return S_ISDIR(change->new.mode) ? make_folder(apply, change, &place)
	                                 : make_draft(apply, change, &place);
}

/* -EEXIST if the host has written there since the comparison. */
static int put_in_place(const struct place *place, const char *draft, const struct stamp *compared)
{
	if (!compared->mode) {
		if (renameat2(place->dir, draft, place->dir, place->name, RENAME_NOREPLACE) == 0)
			return 0;
		if (errno != EINVAL) /* NFS knows no flags */
			return -errno;
	}
	if (!place_is_still(place, compared))
		return -EEXIST;
	return renameat(place->dir, draft, place->dir, place->name) < 0 ? -errno : 0;
}

static int pass_rename(struct apply *apply, const struct change *change)
{
	const struct step *step = step_of(apply, change);
	struct place place = { .name = path_name(change->path) };
	char name[DRAFT_NAME_SIZE];
	int r;

	if (!step->drafted)
		return CHANGE_PENDING;
	place.dir = tree_cursor_seek(&apply->host, change->path);
	if (place.dir < 0)
		return is_gone(place.dir) ? CHANGE_CONFLICT : place.dir;
	draft_name(name, apply->id, change);
	r = put_in_place(&place, name, &step->compared);
	if (!r)
		return CHANGE_APPLIED;
	unlinkat(place.dir, name, 0);
	return r == -EEXIST ? CHANGE_CONFLICT : r;
}

static int pass_set_mode(struct apply *apply, const struct change *change)
{
	_cleanup_close_ int fd = -1;
	struct stat status;
	int mode;

	if (!S_ISDIR(change->new.mode))
		return CHANGE_PENDING;
	fd = tree_open_folder(apply->host.root, change->path);
	if (fd < 0)
		return is_gone(fd) ? CHANGE_CONFLICT : fd;
	if (fstat(fd, &status) < 0)
		return -errno;
	mode = change_merge_modes(change, apply->force, status.st_mode);
	if (mode < 0)
		return CHANGE_CONFLICT;
	/* A shared folder's setgid bit is the host's own, given or inherited. */
	if ((mode_t)mode != (status.st_mode & (ACCESSPERMS | S_ISVTX)) &&
	    fchmod(fd, mode | (status.st_mode & S_ISGID)) < 0)
		return -errno;
	return CHANGE_APPLIED;
}

static void run_pass(struct apply *apply, int (*pass)(struct apply *, const struct change *),
                     bool leaves_first)
{
	const struct changes *changes = apply->changes;

	for (size_t i = 0; i < changes->count; i++) {
		struct change *change = &changes->items[leaves_first ? changes->count - 1 - i : i];

		if (change->wanted && change->state == CHANGE_PENDING) {
			int r = pass(apply, change);

			change->state = r < 0 ? CHANGE_FAILED : (enum change_state)r;
			change->error = MIN(r, 0);
		}
		if (pass == pass_remove && change->old.mode && change_is_open(change)) {
			_cleanup_free_ char *folder = path_parent(change->path);
			const struct change *parent = changes_find(changes, folder);

			if (parent)
				step_of(apply, parent)->keeps_something = true;
		}
	}
	tree_cursor_release(&apply->host);
}

static void lock_folders_again(struct apply *apply)
{
	for (size_t i = 0; i < apply->unlocked_count; i++) {
		_cleanup_free_ char *path = apply->unlocked[i].path;
		_cleanup_close_ int fd = tree_open_folder(apply->host.root, path);

		if (fd >= 0)
			fchmod(fd, apply->unlocked[i].mode);
	}
	free(apply->unlocked);
}

/* The caller is about to drop the only other copy. */
static int flush_folders(struct apply *apply)
{
	const struct changes *changes = apply->changes;
	_cleanup_cursor_ struct tree_cursor cursor = { .root = apply->host.root };
	ino_t last = 0;

	for (size_t i = 0; i < changes->count; i++) {
		struct stat status;
		int dir;

		if (changes->items[i].state != CHANGE_APPLIED)
			continue;
		dir = tree_cursor_seek(&cursor, changes->items[i].path);
		if (dir < 0 || fstat(dir, &status) < 0 || status.st_ino == last)
			continue;
		last = status.st_ino;
		if ((apply->few || status.st_dev != apply->device) && fsync(dir) < 0 &&
		    errno != EINVAL)
			return -errno;
	}
	return !apply->few && syncfs(apply->host.root) < 0 ? -errno : 0;
}

int changes_apply(struct changes *changes, int host, const char *id, bool force)
{
	_cleanup_free_ struct step *steps = xcalloc(changes->count + 1, sizeof(*steps));
	struct apply apply = {
		.changes = changes,
		.steps = steps,
		.id = id,
		.force = force,
		.few = changes->count <= CONTENT_FSYNC_MAX,
		.uid = setfsuid(-1),
		.host.root = host,
	};
	struct stat top;
	int r;

	if (fstat(host, &top) < 0)
		return -errno;
	apply.device = top.st_dev;
	run_pass(&apply, pass_remove, true);
	run_pass(&apply, pass_prepare, false);
	r = !apply.few && syncfs(host) < 0 ? -errno : 0;
	if (r == 0)
		run_pass(&apply, pass_rename, false);
	else
		changes_remove_drafts(changes, host, id);
	lock_folders_again(&apply);
	run_pass(&apply, pass_set_mode, true);
	string_map_free(&apply.linked);

	r = r ?: flush_folders(&apply);
	for (size_t i = 0; r < 0 && i < changes->count; i++)
		if (changes->items[i].state == CHANGE_APPLIED)
			changes->items[i].state = CHANGE_PENDING;
	return r;
}

void changes_remove_drafts(const struct changes *changes, int host, const char *id)
{
	_cleanup_cursor_ struct tree_cursor cursor = { .root = host };

	for (size_t i = 0; i < changes->count; i++) {
		int dir = tree_cursor_seek(&cursor, changes->items[i].path);
		char name[DRAFT_NAME_SIZE];

		draft_name(name, id, &changes->items[i]);
		if (dir >= 0)
			unlinkat(dir, name, 0);
	}
}
