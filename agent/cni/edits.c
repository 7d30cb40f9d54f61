/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/cni/edits.h"

#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <sys/stat.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/fd.h"
#include "base/json_text.h"

void edits_note(struct edits *edits, const char *path, const char *what)
{
	edits->changes = edits->changes ?: json_array();
	json_array_append_new(edits->changes, json_pack("{s:o, s:o}", "path", json_shown(path),
	                                                "what", json_shown(what)));
}

int edits_read(const char *path, struct buffer *out, struct error *err)
{
	_cleanup_close_ int fd = open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
	struct stat status;
	int r;

	if (fd < 0 || fstat(fd, &status) < 0)
		return error_errno(err, errno, "cannot read %s", path);
	if (!S_ISREG(status.st_mode))
		return error_set(err, EINVAL, "%s is not a plain file", path);
	r = fd_read_all(fd, EDITED_FILE_MAX, out);
	return r < 0 ? error_errno(err, r, "cannot read %s, of up to 1 MiB", path) : 0;
}

static bool is_same(const struct buffer *one, const struct buffer *other)
{
	return one->size == other->size &&
	       (!one->size || !memcmp(one->data, other->data, one->size));
}

/* No runtime takes a file with this ending for a configuration. */
static char *draft_of(const char *path)
{
	char *draft = xasprintf("%s.%d.new", path, getpid());

	unlink(draft);
	return draft;
}

static int write_draft(const char *draft, const char *path, const struct buffer *text, bool durable)
{
	_cleanup_close_ int fd = open(draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
	struct stat like;

	if (fd < 0)
		return -errno;
	if (stat(path, &like) < 0)
		like = (struct stat){ .st_mode = 0644, .st_uid = geteuid(), .st_gid = getegid() };
	if (fchown(fd, like.st_uid, like.st_gid) < 0 || fchmod(fd, like.st_mode & 0777) < 0)
		return -errno;
	return fd_write_all(fd, text->data, text->size) ?: durable && fsync(fd) < 0 ? -errno : 0;
}

/* containerd watches the folder of the link, not that of its target. */
static void stir_folder_of(const char *path)
{
	_cleanup_free_ char *draft = draft_of(path);

	if (mknod(draft, S_IFREG | 0600, 0) == 0)
		unlink(draft);
}

int edits_write(struct edits *edits, const char *path, const struct buffer *old,
                const struct buffer *text, const char *what, struct error *err)
{
	_cleanup_free_ char *real = realpath(path, NULL) ?: xstrdup(path), *draft = NULL;
	_cleanup_buffer_ struct buffer now = {};
	int r = 0;

	if (is_same(old, text))
		return 0;
	if (!edits->dry_run) {
		draft = draft_of(real);
		r = write_draft(draft, real, text, edits->durable);
		edits_read(real, &now, NULL);
		if (!r && !is_same(old, &now))
			r = -EAGAIN;
		if (!r && rename(draft, real) < 0)
			r = -errno;
		unlink(draft);
		if (!r && strcmp(real, path) != 0)
			stir_folder_of(path);
	}
	if (r == -EAGAIN)
		return error_set(err, r, "another program is changing %s; try again", path);
	if (r < 0)
		return error_errno(err, r, "cannot write %s", path);
	edits_note(edits, path, what);
	return 1;
}

int edits_link(struct edits *edits, const char *path, const char *target, struct error *err)
{
	_cleanup_free_ char *what = xasprintf("link it to %s", target), *draft = NULL;
	char now[PATH_MAX] = "";

	if (readlink(path, now, sizeof(now) - 1) > 0 && !strcmp(now, target))
		return 0;
	draft = edits->dry_run ? NULL : draft_of(path);
	if (draft && (symlink(target, draft) < 0 || rename(draft, path) < 0)) {
		int r = error_errno(err, errno, "cannot make the link %s", path);

		unlink(draft);
		return r;
	}
	edits_note(edits, path, what);
	return 1;
}

int edits_remove(struct edits *edits, const char *path, struct error *err)
{
	struct stat status;

	if (lstat(path, &status) < 0 && errno == ENOENT)
		return 0;
	if (!edits->dry_run && unlink(path) < 0)
		return error_errno(err, errno, "cannot remove %s", path);
	edits_note(edits, path, "remove it");
	return 1;
}

void edits_free(struct edits *edits)
{
	json_decref(TAKE_PTR(edits->changes));
}
