/* SPDX-License-Identifier: Apache-2.0 */
/* What is held because the settings of the host's repositories point at it. */
#include "agent/workspace/gitconfig.h"
#include "agent/workspace/holds.h"
#include "agent/workspace/worktree.h"
#include "base/alloc.h"
#include "base/fd.h"
#include "base/text.h"

#define INCLUDE_DEPTH_MAX 10 /* git's own */

static int read_config(const struct holds *holds, const char *path, struct buffer *out)
{
	_cleanup_free_ char *absolute =
		path_join(*path == '/' ? "" : holds->inventory->workspace, path);
	_cleanup_free_ char *real = realpath(absolute, NULL);
	_cleanup_close_ int root = open("/", O_PATH | O_DIRECTORY | O_CLOEXEC);
	struct stat status;
	_cleanup_close_ int fd = real ? tree_open_file(root, real + 1, &status) : -ENOENT;

	return fd < 0 ? fd : fd_read_all(fd, GIT_CONFIG_MAX, out);
}

bool holds_host_config_is_harmless(const struct holds *holds, const char *path)
{
	_cleanup_buffer_ struct buffer text = {};

	return read_config(holds, path, &text) == 0 &&
	       git_config_change_is_harmless(&(struct buffer){}, &text);
}

struct repository {
	struct holds *holds;
	char *work_tree; /* where hooks run */
	const char *file;
	int depth;
};

static void follow_config(struct repository *repository, const char *file);

static void follow_setting(void *context, const struct git_setting *setting)
{
	struct repository *repository = context;
	struct holds *holds = repository->holds;
	const char *value = setting->value, *name = setting->name;
	_cleanup_free_ char *folder = path_parent(repository->file), *path = NULL;
	bool core = !strcmp(setting->section, "core");

	if (!value || !*value)
		return;
	if (core && (!strcmp(name, "hookspath") || !strcmp(name, "fsmonitor"))) {
		path = path_join(*value == '/' ? "" : repository->work_tree, value);
		guards_add(&holds->held, holds->inventory->workspace, path, HOLD_GIT_HOOK);
		holds->hooks_in_work_tree |= *value != '/';
		return;
	}
	path = path_join(*value == '/' ? "" : folder, value);
	if (core && !strcmp(name, "worktree")) {
		free(repository->work_tree);
		repository->work_tree = TAKE_PTR(path);
	} else if (text_starts_with(setting->section, "include") && !strcmp(name, "path")) {
		size_t known = holds->held.paths.count;

		guards_add(&holds->held, holds->inventory->workspace, path, HOLD_GIT_CONFIG);
		if (holds->held.paths.count > known && repository->depth < INCLUDE_DEPTH_MAX)
			follow_config(repository, path);
	}
}

static void follow_config(struct repository *repository, const char *file)
{
	_cleanup_buffer_ struct buffer text = {};
	const char *includer = repository->file;

	repository->file = file;
	repository->depth++;
	if (read_config(repository->holds, file, &text) == 0)
		git_config_parse(text.data, text.size, follow_setting, repository);
	repository->depth--;
	repository->file = includer;
}

static void follow_repository(struct holds *holds, const char *config)
{
	_cleanup_free_ char *git_dir = path_parent(config);
	struct repository repository = {
		.holds = holds,
		.work_tree = strcmp(path_name(git_dir), ".git") ? xstrdup(git_dir)
		                                                : path_parent(git_dir),
	};

	follow_config(&repository, config);
	free(repository.work_tree);
}

/* A linked worktree takes its settings from a repository elsewhere. */
static void follow_main_repository(struct holds *holds)
{
	_cleanup_free_ char *git_dir = worktree_find_repository(holds->inventory->workspace);
	_cleanup_free_ char *config = git_dir ? path_join(git_dir, "config") : NULL;
	struct repository repository = { .holds = holds, .work_tree = xstrdup("") };

	if (config)
		follow_config(&repository, config);
	free(repository.work_tree);
}

void holds_follow_git(struct holds *holds)
{
	for (size_t i = 0; i < holds->configs.count; i++)
		if (holds_is_git_config(holds, holds->configs.items[i]))
			follow_repository(holds, holds->configs.items[i]);
	follow_main_repository(holds);
}
