/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/workspace/worktree.h"

#include <limits.h>

#include "base/alloc.h"
#include "base/fd.h"
#include "base/text.h"

#define GIT_FILE_PREFIX "gitdir: "
#define WORKTREES ".git/worktrees"

/* The text without its newline, if it is one line and no more. */
static const char *only_line(struct buffer *text)
{
	if (!text->size || strcspn(text->data, "\r\n") != text->size - 1)
		return NULL;
	buffer_truncate(text, text->size - 1);
	return text->data;
}

/* The real path that the file `folder`/`name` gives after `prefix`. */
static char *follow(const char *folder, const char *name, const char *prefix)
{
	_cleanup_close_ int dir = open(folder, O_PATH | O_DIRECTORY | O_CLOEXEC);
	struct stat status;
	_cleanup_close_ int fd = dir < 0 ? -1 : tree_open_file(dir, name, &status);
	_cleanup_buffer_ struct buffer text = {};
	_cleanup_free_ char *target = NULL;
	const char *line = fd < 0 || fd_read_all(fd, PATH_MAX, &text) < 0 ? NULL : only_line(&text);

	if (!line || !text_starts_with(line, prefix))
		return NULL;
	line += strlen(prefix);
	target = path_join(*line == '/' ? "" : folder, line);
	return realpath(target, NULL);
}

char *worktree_find_repository(const char *workspace)
{
	_cleanup_free_ char *own = follow(workspace, ".git", GIT_FILE_PREFIX);
	_cleanup_free_ char *back = own ? follow(own, "gitdir", "") : NULL;
	_cleanup_free_ char *common = back ? follow(own, "commondir", "") : NULL;
	const char *named = common ? text_path_below(back, workspace) : NULL;
	const char *place = common ? text_path_below(own, common) : NULL;

	if (!named || !place || strcmp(named, ".git") != 0 || !text_path_below(place, "worktrees"))
		return NULL;
	return TAKE_PTR(common);
}

/* .git/worktrees/NAME, whose hooks and settings are reviewed like those of any git directory. */
static bool is_state_folder(const char *path)
{
	const char *name = path ? text_path_below(path, WORKTREES) : NULL;

	return name && *name && *name != '.' && !strchr(name, '/');
}

static bool link_stays_inside(const char *workspace, const char *path, const char *line)
{
	_cleanup_free_ char *folder = path_parent(path);
	const char *name = path_name(path);

	if (!strcmp(name, ".git"))
		return *folder && text_starts_with(line, GIT_FILE_PREFIX) &&
		       is_state_folder(text_path_below(line + strlen(GIT_FILE_PREFIX), workspace));
	if (!is_state_folder(folder))
		return false;
	if (!strcmp(name, "commondir"))
		return !strcmp(line, "../..");
	return !strcmp(name, "gitdir") && text_path_below(line, workspace) &&
	       !strstr(line, "/../") && !strcmp(path_name(line), ".git");
}

/* `git worktree repair` writes where a gitdir file points, so no symlink may be on the way. */
static bool is_in_real_folder(const struct holds *holds, const struct changes *changes,
                              const char *line)
{
	const struct change *other =
		changes_find(changes, text_path_below(line, holds->inventory->workspace));

	return other && S_ISREG(other->new.mode);
}

bool worktree_change_stays_inside(const struct holds *holds, const struct changes *changes,
                                  const struct change *change)
{
	/* Each worktree would have hooks of its own, in files that nothing holds. */
	if (holds->hooks_in_work_tree)
		return false;
	for (enum side side = SIDE_OLD; side <= SIDE_NEW; side++) {
		_cleanup_buffer_ struct buffer text = {};
		mode_t mode = change_version(change, side)->mode;
		const char *line;

		if (!mode)
			continue;
		if (!S_ISREG(mode) || changes_read(changes, change, side, PATH_MAX, &text) < 0)
			return false;
		line = only_line(&text);
		if (!line || !link_stays_inside(holds->inventory->workspace, change->path, line))
			return false;
		if (side == SIDE_NEW && !strcmp(path_name(change->path), "gitdir") &&
		    !is_in_real_folder(holds, changes, line))
			return false;
	}
	return true;
}

void worktree_hold_pruned(struct changes *changes)
{
	_cleanup_string_map_ struct string_map pruned = {};
	bool any = false;

	for (size_t i = 0; i < changes->count; i++) {
		const struct change *change = &changes->items[i];

		if (change->hold == HOLD_GIT_LAYOUT && !change->new.mode &&
		    !strcmp(path_name(change->path), "gitdir")) {
			_cleanup_free_ char *folder = path_parent(change->path);

			string_map_set(&pruned, folder, true);
			any = true;
		}
	}
	for (size_t i = 0; any && i < changes->count; i++) {
		struct change *change = &changes->items[i];

		for (const char *end = change->path; !change->hold && (end = strchr(end + 1, '/'));)
			if (!change->new.mode &&
			    string_map_get(&pruned, change->path, end - change->path))
				change->hold = HOLD_GIT_LAYOUT;
	}
}
