/* SPDX-License-Identifier: Apache-2.0 */
/* Nothing here opens a file for reading: that might wait for this very process's verdict. */
#include "agent/secret/exposure.h"

#include "agent/rootfs/view.h"
#include "agent/sandbox/environment.h"
#include "base/alloc.h"
#include "base/file.h"
#include "base/text.h"

static bool is_in_workspace(const struct supervisor *supervisor, const char *path)
{
	const struct workspace_options *repository = workspace_repository(supervisor->workspace);

	return text_path_below(path, supervisor->workspace_options.path) ||
	       (repository && text_path_below(path, repository->path));
}

static bool is_readable_inside(const struct supervisor *supervisor, const struct secret_file *file)
{
	const struct identity workload = { .uid = slot_workload_id(), .gid = slot_workload_id() };
	_cleanup_close_ int root = open(supervisor->rootfs.root, O_PATH | O_CLOEXEC);
	_cleanup_place_ struct view_place place = VIEW_PLACE_NONE;
	bool readable;

	if (root < 0 || identity_enter(&workload) < 0)
		return true;
	readable = view_resolve(root, file->path, NULL, &place) == 0 &&
	           faccessat(place.fd, "", R_OK, AT_EMPTY_PATH | AT_EACCESS) == 0;
	identity_leave();
	if (!readable || rootfs_masks(&supervisor->rootfs, view_place_path(&place)))
		return false;
	/* An image that was made from this host has a copy there. */
	if (supervisor->image.root && place.status.st_size == file->status.st_size)
		return true;
	return stat_is_same_file(&place.status, &file->status);
}

/* Whether a symlink that the sandbox can change is on the way from `written` to the file. */
static bool is_steerable(const struct supervisor *supervisor, const char *written,
                         const struct secret_file *file)
{
	for (const char *rest = written; (rest = strchr(rest + !!*rest, '/'));) {
		_cleanup_free_ char *folder = xstrndup(written, rest - written);
		_cleanup_free_ char *real = realpath(folder, NULL);

		if (real && is_in_workspace(supervisor, real))
			return strcmp(text_path_below(file->path, real) ?: "", rest + 1) != 0;
	}
	return false;
}

static int check_file(const struct supervisor *supervisor, const char *written,
                      const struct secret_file *file, struct error *err)
{
	bool in_workspace = is_in_workspace(supervisor, file->path);

	if (is_steerable(supervisor, written, file))
		return error_set(
			err, EPERM,
			"a symlink in the workspace leads to it, which the sandbox could turn "
			"to another file; name %s",
			file->path);
	if (text_path_below(file->path, SLOT_MOUNTS) ||
	    (in_workspace ? !rootfs_masks(&supervisor->rootfs, file->path)
	                  : is_readable_inside(supervisor, file)))
		return error_set(
			err, EPERM,
			"the sandbox could read %s itself; move it, or list it under files.deny",
			file->path);
	if (file->status.st_nlink > 1)
		return error_set(err, EPERM,
		                 "it has another hard link, which the sandbox may be able to read; "
		                 "copy it to a file of its own");
	return 0;
}

static bool holds(const void *text, size_t size, const struct guarded *value)
{
	return size && memmem(text, size, value->data, value->size);
}

int secret_check_exposure(const struct supervisor *supervisor, const char *written,
                          const struct fetched_secret *secret, struct error *err)
{
	_cleanup_(strings_free) struct strings environment = {};
	const Corpoclaw__RunRequest *request = supervisor->request;

	environment_build(supervisor, &environment);
	for (const char *const *entry = strings_list(&environment); *entry; entry++)
		if (holds(*entry, strlen(*entry), &secret->value))
			return error_set(
				err, EPERM,
				"the sandbox would have it in the variable %.*s; take that "
				"out of the policy's `env`",
				(int)strcspn(*entry, "="), *entry);
	for (size_t i = 0; i < request->n_argv; i++)
		if (holds(request->argv[i].data, request->argv[i].len, &secret->value))
			return error_set(err, EPERM,
			                 "the sandbox would have it in its command line");
	return *secret->file.path ? check_file(supervisor, written, &secret->file, err) : 0;
}
