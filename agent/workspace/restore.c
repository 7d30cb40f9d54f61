/* SPDX-License-Identifier: Apache-2.0 */
/* The user's side of a quarantine. None of this has, or needs, more than the caller's rights. */
#include <inttypes.h>
#include <linux/openat2.h>
#include <sys/file.h>

#include "agent/workspace/apply.h"
#include "agent/workspace/holds.h"
#include "agent/workspace/quarantine.h"
#include "base/alloc.h"
#include "base/file.h"
#include "base/text.h"

static int notice_entry(void *context, const struct tree_entry *entry)
{
	struct holds *holds = context;
	_cleanup_close_ int fd = -1;

	if (entry->error)
		return 0;
	holds_notice(holds, entry);
	if (!S_ISDIR(entry->status.st_mode))
		return 0;
	fd = tree_open(entry->dir, entry->name, O_PATH);
	return fd < 0 || tree_is_kernel_interface(fd) ? TREE_SKIP : 0;
}

static void review(struct quarantine *quarantine)
{
	struct holds holds = { .inventory = &quarantine->inventory, .host = quarantine->host };

	if (quarantine->host >= 0)
		tree_walk(quarantine->host, notice_entry, &holds);
	holds_review(&holds, &quarantine->changes);
	holds_free(&holds);
}

int quarantine_open(const char *state_dir, const char *id, struct quarantine **out,
                    struct error *err)
{
	_cleanup_(quarantine_closep) struct quarantine *quarantine =
		xcalloc(1, sizeof(*quarantine));
	struct changes *changes = &quarantine->changes;
	int r;

	*changes = (struct changes){ .trees = { -1, -1 }, .numbered = true };
	quarantine->host = -1;
	quarantine->path = quarantine_path(state_dir, id, "");
	quarantine->dir = open(quarantine->path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
	if (quarantine->dir < 0 || TEMP_FAILURE_RETRY(flock(quarantine->dir, LOCK_EX)) < 0)
		return error_errno(err, errno, "cannot open %s", quarantine->path);
	r = inventory_read(quarantine->dir, &quarantine->inventory, changes, err);
	if (r < 0)
		return error_wrap(err, r, "%s", quarantine->path);
	changes->trees[SIDE_OLD] = tree_open_folder(quarantine->dir, "old");
	changes->trees[SIDE_NEW] = tree_open_folder(quarantine->dir, "new");
	r = MIN(changes->trees[SIDE_OLD], changes->trees[SIDE_NEW]);
	if (r < 0)
		return error_errno(err, r, "cannot open the files in %s", quarantine->path);
	quarantine->host = file_open_resolved(AT_FDCWD, quarantine->inventory.workspace,
	                                      O_RDONLY | O_DIRECTORY, 0, RESOLVE_NO_SYMLINKS);
	review(quarantine);
	*out = TAKE_PTR(quarantine);
	return 0;
}

void quarantine_close(struct quarantine *quarantine)
{
	closep(&quarantine->changes.trees[SIDE_OLD]);
	closep(&quarantine->changes.trees[SIDE_NEW]);
	closep(&quarantine->host);
	closep(&quarantine->dir);
	changes_free(&quarantine->changes);
	inventory_free(&quarantine->inventory);
	free(quarantine->path);
	free(quarantine);
}

static bool is_released(const struct change *change, const struct restore_options *options)
{
	return options->everything || !change->hold ||
	       (options->held && change->hold != HOLD_PROTECTED);
}

/* The path, what is below it, and the new folders that lead to it. */
static bool select_path(struct changes *changes, const char *path,
                        const struct restore_options *options)
{
	bool found = false;

	for (size_t i = 0; i < changes->count; i++) {
		struct change *change = &changes->items[i];
		const char *below = *path ? text_path_below(change->path, path) : change->path;

		if (below) {
			found = true;
			change->wanted |= !*below || is_released(change, options);
		} else if (!change->old.mode && S_ISDIR(change->new.mode) &&
		           text_path_below(path, change->path)) {
			change->wanted = true;
		}
	}
	return found;
}

int quarantine_select(struct quarantine *quarantine, const struct restore_options *options,
                      struct error *err)
{
	if (!options->paths)
		select_path(&quarantine->changes, "", options);
	for (const char *const *path = options->paths; path && *path; path++)
		if (!select_path(&quarantine->changes, *path, options))
			return error_set(err, ENOENT, "%s has no change at '%s'",
			                 quarantine->inventory.id, *path);
	return 0;
}

static int quarantine_remove(const char *path)
{
	_cleanup_close_ int dir = open(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
	_cleanup_strings_ struct strings names = {};
	int r;

	/* The inventory first: what a kill leaves after that is no longer listed. */
	if (dir < 0 || (unlinkat(dir, INVENTORY_FILE, 0) < 0 && errno != ENOENT))
		return -errno;
	r = tree_list(dir, &names);
	for (size_t i = 0; i < names.count && r == 0; i++)
		r = file_remove_tree(dir, names.items[i]);
	rmdir(path); /* takes root; otherwise the next quarantine clears it away */
	return r;
}

static void remove_closed_files(const struct changes *changes)
{
	for (size_t i = 0; i < changes->count; i++) {
		char name[16];

		if (change_is_open(&changes->items[i]))
			continue;
		snprintf(name, sizeof(name), "%" PRIu32, changes->items[i].number);
		unlinkat(changes->trees[SIDE_OLD], name, 0);
		unlinkat(changes->trees[SIDE_NEW], name, 0);
	}
}

int quarantine_restore(struct quarantine *quarantine, const struct restore_options *options,
                       struct error *err)
{
	const struct inventory *inventory = &quarantine->inventory;
	struct changes *changes = &quarantine->changes;
	int r;

	if (quarantine->host < 0)
		return error_errno(err, quarantine->host, "cannot open %s", inventory->workspace);
	r = quarantine_select(quarantine, options, err);
	if (r < 0)
		return r;
	for (size_t i = 0; i < changes->count; i++)
		if (changes->items[i].wanted)
			changes->items[i].state = CHANGE_PENDING;
	changes_remove_drafts(changes, quarantine->host, inventory->id);
	r = changes_apply(changes, quarantine->host, inventory->id, options->force);
	if (r < 0)
		return error_errno(err, r, "cannot write to %s", inventory->workspace);

	if (!changes_tally(changes).open)
		r = quarantine_remove(quarantine->path);
	else
		r = inventory_write(quarantine->dir, inventory, changes, true);
	if (r < 0)
		return error_errno(err, r, "cannot update %s", quarantine->path);
	remove_closed_files(changes);
	return 0;
}

int quarantine_drop(const char *state_dir, const char *id, bool raw, struct error *err)
{
	_cleanup_free_ char *path =
		quarantine_path(state_dir, id, raw ? QUARANTINE_RAW_SUFFIX : "");
	_cleanup_(quarantine_closep) struct quarantine *quarantine = NULL;
	int r;

	if (!raw && quarantine_open(state_dir, id, &quarantine, NULL) == 0 && quarantine->host >= 0)
		changes_remove_drafts(&quarantine->changes, quarantine->host, id);
	r = quarantine_remove(path);
	return r < 0 ? error_errno(err, r, "cannot remove %s", path) : 0;
}
