/* SPDX-License-Identifier: Apache-2.0 */
#include <fcntl.h>
#include <glob.h>
#include <libgen.h>
#include <spawn.h>
#include <string.h>
#include <sys/wait.h>

#include "agent/cni/containerd.h"
#include "agent/cni/edits.h"
#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/fd.h"

int containerd_tool(const char *const *arguments, struct buffer *out, struct error *err)
{
	_cleanup_(posix_spawn_file_actions_destroy) posix_spawn_file_actions_t actions;
	int ends[2], status = 0, r;
	pid_t child;

	posix_spawn_file_actions_init(&actions);
	if (pipe2(ends, O_CLOEXEC) < 0)
		return error_errno(err, errno, "cannot run %s", *arguments);
	posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
	r = -posix_spawnp(&child, *arguments, &actions, NULL, (char *const *)arguments, environ);
	close(ends[1]);
	if (r < 0) {
		close(ends[0]);
		return error_errno(err, r, "cannot run %s, which comes with containerd",
		                   *arguments);
	}
	r = fd_read_all(ends[0], EDITED_FILE_MAX, out);
	close(ends[0]);
	waitpid(child, &status, 0);
	return r < 0 || status || !out->size
	               ? error_set(err, EIO, "`%s %s` has failed", arguments[0], arguments[1])
	               : 0;
}

static void queue(struct strings *pending, const char *path)
{
	if (pending->count <= CONTAINERD_FILES_MAX)
		strings_add_once(pending, path);
}

static void queue_import(struct strings *pending, const char *parent, const char *name)
{
	_cleanup_free_ char *copy = xstrdup(parent);
	_cleanup_free_ char *path =
		*name == '/' ? xstrdup(name) : xasprintf("%s/%s", dirname(copy), name);
	_cleanup_(globfree) glob_t found = {};

	if (!strchr(name, '*'))
		queue(pending, path);
	else if (glob(path, GLOB_PERIOD, NULL, &found) == 0)
		for (size_t i = 0; i < found.gl_pathc; i++)
			if (strcmp(strrchr(found.gl_pathv[i], '/'), "/.") != 0 &&
			    strcmp(strrchr(found.gl_pathv[i], '/'), "/..") != 0)
				queue(pending, found.gl_pathv[i]);
}

static void queue_imports(struct strings *pending, const struct containerd_file *file)
{
	for (size_t i = 0; i < file->toml.count; i++) {
		const struct toml_item *item = &file->toml.items[i];

		if (item->path.count == 1 && !strcmp(item->path.items[0], "imports"))
			for (size_t j = 0; j < item->values.count; j++)
				queue_import(pending, file->path, item->values.items[j]);
	}
}

static bool has_folder(const char *path)
{
	_cleanup_free_ char *copy = xstrdup(path);

	return access(dirname(copy), F_OK) == 0;
}

/* "ctr github.com/containerd/containerd/v2 v2.1.4". Only this tells what version 2 means. */
static int ask_whether_it_merges(struct containerd *containerd, struct error *err)
{
	_cleanup_buffer_ struct buffer said = {};
	int r = containerd_tool((const char *[]){ "ctr", "--version", NULL }, &said, err);
	const char *word = r < 0 ? NULL : strrchr(said.data, ' ');

	if (r < 0)
		return error_wrap(err, r, "what its imports mean depends on containerd's release");
	containerd->merges = word && strtol(word + strspn(word, " v"), NULL, 10) >= 2;
	return 0;
}

int containerd_load(const char *path, struct containerd *out, struct error *err)
{
	_cleanup_(strings_free) struct strings pending = {};
	int version;

	queue(&pending, path);
	for (size_t i = 0; i < pending.count; i++) {
		_cleanup_buffer_ struct buffer text = {};
		int r = edits_read(pending.items[i], &text, err);

		if (i == CONTAINERD_FILES_MAX)
			return error_set(err, E2BIG, "%s:1:1: it imports more than %d files", path,
			                 CONTAINERD_FILES_MAX);
		if (r < 0 && (i || r != -ENOENT || !has_folder(path)))
			return r;
		r = containerd_add_file(out, pending.items[i], &text, err);
		if (r < 0)
			return r;
		queue_imports(&pending, &out->files[i]);
	}
	version = containerd_version(out, err);
	out->merges = version >= 3;
	if (version == 2 && containerd_count_cri_files(out) > 1)
		return ask_whether_it_merges(out, err);
	return MIN(version, 0);
}
