/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/workspace/quarantine.h"

#include <inttypes.h>

#include "agent/workspace/content.h"
#include "base/alloc.h"
#include "base/file.h"

struct store {
	const struct inventory *inventory;
	const struct changes *changes;
	struct string_map linked; /* link group -> 1 + the number of its stored file */
	bool few;
};

char *quarantine_path(const char *state_dir, const char *id, const char *suffix)
{
	return xasprintf("%s/" QUARANTINE_DIR "/%s%s", state_dir, id, suffix);
}

/* Anyone may see which ids there are, and only root may add one. */
static int open_top(const char *state_dir)
{
	_cleanup_free_ char *path = path_join(state_dir, QUARANTINE_DIR);
	_cleanup_close_ int top = -1;

	if (mkdir(path, 0755) < 0 && errno != EEXIST)
		return -errno;
	top = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	return top < 0 || fchmod(top, 0755) < 0 ? -errno : TAKE_FD(top);
}

/* A user can empty a quarantine but not remove its folder. Drafts have a dot in their name. */
static void remove_emptied(int top)
{
	_cleanup_strings_ struct strings names = {};

	tree_list(top, &names);
	for (size_t i = 0; i < names.count; i++)
		if (!strchr(names.items[i], '.'))
			unlinkat(top, names.items[i], AT_REMOVEDIR);
}

static int hand_over(const struct store *store, int fd)
{
	if (fchown(fd, store->inventory->uid, store->inventory->gid) < 0 ||
	    (store->few && fsync(fd) < 0))
		return -errno;
	return 0;
}

static bool link_to_stored(struct store *store, int dir, const char *name,
                           const struct change *change)
{
	char key[24], first[24];
	int64_t known;

	snprintf(key, sizeof(key), "%" PRIx64, change->link_group);
	known = string_map_get(&store->linked, key, strlen(key));
	snprintf(first, sizeof(first), "%" PRId64, known - 1);
	if (known && linkat(dir, first, dir, name, 0) == 0)
		return true;
	string_map_set(&store->linked, key, (int64_t)change->number + 1);
	return false;
}

static int store_file(struct store *store, int dir, const struct change *change, enum side side)
{
	const struct version *version = change_version(change, side);
	_cleanup_close_ int from = -1, to = -1;
	char name[16];

	snprintf(name, sizeof(name), "%" PRIu32, change->number);
	if (side == SIDE_NEW && change->link_group && link_to_stored(store, dir, name, change))
		return 0;
	from = changes_open(store->changes, change, side);
	if (from < 0)
		return from;
	/* The private copy is on the same filesystem and about to go. */
	if (side == SIDE_OLD && (version->mode & S_IRUSR) &&
	    linkat(from, "", dir, name, AT_EMPTY_PATH) == 0)
		return hand_over(store, from);
	to = openat(dir, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
	if (to < 0)
		return -errno;
	return content_copy(from, to, version->size) ?: hand_over(store, to);
}

static int store_side(struct store *store, int draft, const char *name, enum side side)
{
	_cleanup_close_ int dir =
		mkdirat(draft, name, 0700) < 0 ? -errno : tree_open_folder(draft, name);
	int r = MIN(dir, 0);

	for (size_t i = 0; i < store->changes->count && r == 0; i++) {
		const struct change *change = &store->changes->items[i];

		if (change_is_open(change) && S_ISREG(change_version(change, side)->mode))
			r = store_file(store, dir, change, side);
	}
	return r ?: hand_over(store, dir);
}

static int store_all(struct store *store, int top, const char *name)
{
	_cleanup_close_ int draft = -1, inventory = -1;
	struct stat status;
	int r = file_remove_tree(top, name);

	if (r < 0)
		return r;
	draft = mkdirat(top, name, 0700) < 0 ? -errno : tree_open_folder(top, name);
	r = MIN(draft, 0);
	r = r ?: store_side(store, draft, "old", SIDE_OLD);
	r = r ?: store_side(store, draft, "new", SIDE_NEW);
	r = r ?: inventory_write(draft, store->inventory, store->changes, false);
	if (r < 0)
		return r;
	inventory = tree_open_file(draft, INVENTORY_FILE, &status);
	r = inventory < 0 ? inventory : hand_over(store, inventory);
	r = r ?: hand_over(store, draft); /* last: from here on the user can reach in */
	if (r == 0 && !store->few && syncfs(draft) < 0)
		return -errno;
	return r;
}

int quarantine_create(const char *state_dir, const struct inventory *inventory,
                      const struct changes *changes, struct error *err)
{
	_cleanup_free_ char *draft = xasprintf("%s.new", inventory->id);
	_cleanup_close_ int top = open_top(state_dir);
	struct store store = {
		.inventory = inventory,
		.changes = changes,
		.few = changes_tally(changes).open <= CONTENT_FSYNC_MAX / 2,
	};
	int r = top;

	if (top >= 0) {
		remove_emptied(top);
		r = store_all(&store, top, draft);
		string_map_free(&store.linked);
		if (r == 0 && (renameat(top, draft, top, inventory->id) < 0 || fsync(top) < 0))
			r = -errno;
		if (r < 0)
			file_remove_tree(top, draft);
	}
	return r < 0 ? error_errno(err, r, "cannot write to %s/" QUARANTINE_DIR, state_dir) : 0;
}

int quarantine_keep_raw(const char *state_dir, const char *id, int sandbox_dir,
                        const char *const *files)
{
	_cleanup_free_ char *name = xasprintf("%s" QUARANTINE_RAW_SUFFIX, id);
	_cleanup_close_ int top = open_top(state_dir), raw = -1;

	if (top < 0)
		return top;
	if (mkdirat(top, name, 0700) < 0 && errno != EEXIST)
		return -errno;
	raw = tree_open_folder(top, name);
	if (raw < 0)
		return raw;
	for (; *files; files++)
		if (renameat(sandbox_dir, *files, raw, *files) < 0 && errno != ENOENT)
			return -errno;
	return fsync(raw) < 0 || fsync(top) < 0 ? -errno : 0;
}
