/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/workspace/draft.h"

#include <inttypes.h>
#include <linux/limits.h>
#include <sys/xattr.h>

#include "agent/workspace/apply.h"
#include "agent/workspace/content.h"
#include "base/alloc.h"
#include "base/text.h"

void draft_name(char name[DRAFT_NAME_SIZE], const char *id, const struct change *change)
{
	snprintf(name, DRAFT_NAME_SIZE, APPLY_DRAFT_PREFIX "%.64s-%" PRIu32, id, change->number);
}

void draft_set_owner(int fd, uid_t uid, gid_t gid)
{
	if (uid != (uid_t)-1 && fchownat(fd, "", uid, gid, AT_EMPTY_PATH) < 0)
		(void)!fchownat(fd, "", -1, gid, AT_EMPTY_PATH);
}

/* The host's own ACL, label and notes. Never file capabilities, and nothing from the workload. */
static void keep_attributes(const struct draft *draft, int fd)
{
	struct stat status;
	_cleanup_close_ int original = tree_open_file(draft->dir, draft->replaces, &status);
	char names[XATTR_LIST_MAX], value[XATTR_SIZE_MAX];
	ssize_t size = original < 0 ? 0 : flistxattr(original, names, sizeof(names));

	for (ssize_t at = 0; at < size; at += (ssize_t)strlen(names + at) + 1) {
		const char *name = names + at;
		ssize_t length;

		if (!text_starts_with(name, "user.") && !text_starts_with(name, "system.") &&
		    strcmp(name, "security.selinux") != 0)
			continue;
		length = fgetxattr(original, name, value, sizeof(value));
		if (length >= 0)
			fsetxattr(fd, name, value, length, 0);
	}
}

static int write_file(const struct draft *draft, const struct changes *changes,
                      const struct change *change)
{
	_cleanup_close_ int from = changes_open(changes, change, SIDE_NEW), to = -1;
	int r;

	if (from < 0)
		return from;
	to = openat(draft->dir, draft->name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
	if (to < 0)
		return -errno;
	r = content_copy(from, to, change->new.size);
	if (r < 0)
		return r;
	if (draft->replaces)
		keep_attributes(draft, to);
	draft_set_owner(to, draft->uid, draft->gid);
	/* Some filesystems, such as FAT, have no modes to set. */
	if (fchmod(to, draft->mode & ACCESSPERMS) < 0 && errno != EPERM && errno != EOPNOTSUPP)
		return -errno;
	futimens(to, (struct timespec[]){ { .tv_nsec = UTIME_OMIT }, change->mtime });
	return draft->flush && fsync(to) < 0 ? -errno : 0;
}

static int write_symlink(const struct draft *draft, const struct change *change)
{
	_cleanup_close_ int fd = -1;
	struct stat status;

	if (symlinkat(change->new.target, draft->dir, draft->name) < 0)
		return -errno;
	/* By descriptor, so that root cannot be made to give away a file put in its place. */
	fd = tree_open(draft->dir, draft->name, O_PATH | O_NOFOLLOW);
	if (fd < 0 || fstat(fd, &status) < 0 || !S_ISLNK(status.st_mode))
		return -ESTALE;
	draft_set_owner(fd, draft->uid, draft->gid);
	return 0;
}

int draft_write(const struct draft *draft, const struct changes *changes,
                const struct change *change)
{
	int r = change->new.target ? write_symlink(draft, change)
	                           : write_file(draft, changes, change);

	if (r < 0)
		unlinkat(draft->dir, draft->name, 0);
	return r;
}
