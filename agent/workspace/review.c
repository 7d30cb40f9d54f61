/* SPDX-License-Identifier: Apache-2.0 */
/* The holds that depend on more than a path: on contents, or on the other changes. */
#include "agent/workspace/gitconfig.h"
#include "agent/workspace/holds.h"
#include "agent/workspace/worktree.h"
#include "base/alloc.h"
#include "base/text.h"

/* A baseline is part of the policy that names it. */
static bool is_policy_key(const char *key, size_t length)
{
	static const char *const keys[] = { "version", "name",     "extends", "trust",
		                            "require", "egress",   "files",   "exec",
		                            "kernel",  "limits",   "env",     "workspace",
		                            "ingress", "permit",   "phases",  "approvals",
		                            "detect",  "baseline", "runs",    "sent",
		                            "gpu",     "launches", "state",   "confidential",
		                            "models" };

	for (size_t i = 0; i < ARRAY_SIZE(keys); i++)
		if (strlen(keys[i]) == length && !memcmp(keys[i], key, length))
			return true;
	return false;
}

bool text_looks_like_policy(const char *text, size_t size)
{
	_cleanup_free_ char *copy = xstrndup(text, size);
	char *rest = copy + text_mark_size(copy, strlen(copy));
	bool versioned = false;

	while (rest) {
		const char *line = strsep(&rest, "\n"), *colon = strchr(line, ':');
		const char *key = line + strspn(line, "\"'");

		if (!colon || strchr(" \t#-", *line))
			continue;
		if (!is_policy_key(key, strcspn(key, "\"' :")))
			return false;
		if (text_starts_with(key, "version") || text_starts_with(key, "baseline")) {
			const char *value = colon + strspn(colon, ": \"'");

			versioned = *value == '1' && strchr("\"' \r", value[1]);
		}
	}
	return versioned;
}

bool file_looks_like_policy(int fd)
{
	char text[POLICY_SNIFF_BYTES];
	ssize_t size = pread(fd, text, sizeof(text), 0);

	return size > 0 && text_looks_like_policy(text, size);
}

static bool side_is_policy(const struct changes *changes, const struct change *change,
                           enum side side)
{
	_cleanup_close_ int fd = -1;

	if (!S_ISREG(change_version(change, side)->mode))
		return false;
	fd = changes_open(changes, change, side);
	return fd >= 0 && file_looks_like_policy(fd);
}

static bool config_is_harmless(const struct changes *changes, const struct change *change)
{
	_cleanup_buffer_ struct buffer old = {}, new = {};

	if (!change->new.mode)
		return true; /* as when a whole clone is removed */
	return S_ISREG(change->new.mode) && !S_ISLNK(change->old.mode) &&
	       changes_read(changes, change, SIDE_OLD, GIT_CONFIG_MAX, &old) == 0 &&
	       changes_read(changes, change, SIDE_NEW, GIT_CONFIG_MAX, &new) == 0 &&
	       git_config_change_is_harmless(&old, &new);
}

static bool is_head(const struct change *change)
{
	_cleanup_free_ char *name = path_folded(path_name(change->path));

	return !strcmp(name, "head") && !change_is_folder(change);
}

/* Would the host's entry be held, were it a change? */
static bool host_entry_is_risky(struct holds *holds, const char *folder, const char *name)
{
	_cleanup_free_ char *path = path_join(folder, name);
	struct stat status;

	if (tree_stat(holds->host, path, &status) < 0 || S_ISDIR(status.st_mode))
		return false;
	if (holds_is_git_config(holds, path))
		return !S_ISREG(status.st_mode) || !holds_host_config_is_harmless(holds, path);
	return holds_check(holds, path, status.st_mode) != HOLD_NONE;
}

/* One run could leave hooks in a plain folder, for the next to make a repository of it. */
static bool head_wakes_something(struct holds *holds, const struct change *change)
{
	static const char *const names[] = { "config", "config.worktree", "commondir", "hooks" };
	_cleanup_free_ char *folder = path_parent(change->path),
			    *hooks = path_join(folder, "hooks");
	_cleanup_strings_ struct strings scripts = {};
	_cleanup_close_ int dir = -1;

	if (!change->new.mode || (change->old.mode && !S_ISDIR(change->old.mode)))
		return false;
	for (size_t i = 0; i < ARRAY_SIZE(names); i++)
		if (host_entry_is_risky(holds, folder, names[i]))
			return true;
	dir = tree_open_folder(holds->host, hooks);
	if (dir < 0 || tree_list(dir, &scripts) < 0)
		return dir != -ENOENT && dir != -ENOTDIR && dir != -EBADF;
	for (size_t i = 0; i < scripts.count; i++)
		if (host_entry_is_risky(holds, hooks, scripts.items[i]))
			return true;
	return false;
}

/* An empty folder runs nothing, but its mode can hide what is in it or open it to others. */
static enum hold review_folder(struct holds *holds, const struct change *change)
{
	_cleanup_free_ char *folded = path_folded(change->path);
	bool mode_changed = change->old.mode && change->new.mode;

	if (guards_find(&holds->protected, folded, mode_changed))
		return HOLD_PROTECTED;
	if (!mode_changed)
		return HOLD_NONE;
	if (holds_is_git_dir(holds, change->path))
		return HOLD_GIT_LAYOUT;
	return holds_check(holds, change->path, S_IFLNK);
}

/* An entry at a git directory's top, or one that a worktree's or a submodule's .git file names. */
static bool could_be_git_dir(struct holds *holds, const char *path)
{
	_cleanup_free_ char *folder = path_parent(path), *above = path_parent(folder);
	_cleanup_free_ char *name = path_folded(path_name(folder));

	return holds_is_git_dir(holds, folder) ||
	       ((!strcmp(name, "worktrees") || !strcmp(name, "modules")) &&
	        holds_is_git_dir(holds, above));
}

static enum hold review_change(struct holds *holds, const struct changes *changes,
                               const struct change *change)
{
	bool link = S_ISLNK(change->old.mode) || S_ISLNK(change->new.mode);
	enum hold hold;

	if (change_is_folder(change))
		return review_folder(holds, change);
	hold = holds_check(holds, change->path, link ? S_IFLNK : S_IFREG);
	if (hold == HOLD_GIT_LAYOUT && worktree_change_stays_inside(holds, changes, change))
		return HOLD_NONE;
	if (hold)
		return hold;
	if (holds_is_git_config(holds, change->path) && !config_is_harmless(changes, change))
		return HOLD_GIT_CONFIG;
	if (S_ISLNK(change->new.mode) && could_be_git_dir(holds, change->path))
		return HOLD_GIT_LAYOUT;
	if (is_head(change) && head_wakes_something(holds, change))
		return HOLD_GIT_LAYOUT;
	if (holds_may_be_policy(change->path) && (side_is_policy(changes, change, SIDE_OLD) ||
	                                          side_is_policy(changes, change, SIDE_NEW)))
		return HOLD_POLICY;
	return HOLD_NONE;
}

void holds_review(struct holds *holds, struct changes *changes)
{
	for (size_t i = 0; i < changes->count; i++) {
		if (is_head(&changes->items[i])) {
			_cleanup_free_ char *folder = path_parent(changes->items[i].path);
			_cleanup_free_ char *folded = path_folded(folder);

			string_map_set(&holds->git_dirs, folded, GIT_DIR_YES);
		}
	}
	holds_resolve(holds);
	for (size_t i = 0; i < changes->count; i++) {
		struct change *change = &changes->items[i];

		change->hold = change->hold ?: review_change(holds, changes, change);
	}
	worktree_hold_pruned(changes);
}
