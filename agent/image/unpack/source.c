/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/image/unpack/source.h"

#include <archive_entry.h>
#include <fcntl.h>
#include <sys/stat.h>

#include "agent/image/unpack/bounds.h"
#include "base/alloc.h"
#include "base/fd.h"
#include "base/packet.h"

#define LINKS_MAX 8

struct source_member {
	char *name;
	char *link; /* `docker save` links the layers that repeat */
	uint64_t offset, size;
};

/* `name` as seen from the folder of `beside`, without ".", ".." or extra slashes. */
static char *normalize(const char *beside, const char *name)
{
	_cleanup_free_ char *joined = xasprintf("%s/../%s", beside, name);
	struct buffer path = {};
	char *rest = joined;

	for (const char *part; (part = strsep(&rest, "/"));) {
		if (!strcmp(part, "..")) {
			const char *slash = path.size ? strrchr(path.data, '/') : NULL;

			buffer_truncate(&path, slash ? slash - path.data : 0);
		} else if (*part && strcmp(part, ".") != 0) {
			buffer_printf(&path, "%s%s", path.size ? "/" : "", part);
		}
	}
	return buffer_take(&path);
}

static void add_member(struct source *source, struct archive *archive, struct archive_entry *entry)
{
	struct source_member *member = ARRAY_PUSH(source->members, source->member_count);

	member->name = normalize("", archive_entry_pathname(entry) ?: "");
	if (archive_entry_symlink(entry))
		member->link = normalize(member->name, archive_entry_symlink(entry));
	else if (archive_entry_hardlink(entry))
		member->link = normalize("", archive_entry_hardlink(entry));
	member->offset = archive_filter_bytes(archive, 0);
	member->size = archive_entry_size(entry);
}

static int list_members(struct source *source, struct error *err)
{
	_cleanup_(archive_read_freep) struct archive *archive = archive_read_new();
	struct archive_entry *entry;
	int r;

	archive_read_support_format_tar(archive);
	if (lseek(source->fd, 0, SEEK_SET) < 0 ||
	    archive_read_open_fd(archive, source->fd, 4096) != ARCHIVE_OK)
		return error_set(err, EBADMSG, "it is not a tar archive, plain, gzip or zstd");
	while ((r = archive_next_entry(archive, &entry)) == ARCHIVE_OK) {
		if (source->member_count == ARCHIVE_MEMBERS_MAX)
			return error_set(err, E2BIG, "the archive has more than %d members",
			                 ARCHIVE_MEMBERS_MAX);
		add_member(source, archive, entry);
	}
	if (r != ARCHIVE_EOF)
		return error_set(err, EBADMSG, "cannot read the archive: %s",
		                 archive_complaint(archive));
	return 0;
}

/* Members are read out of order, which a compressed archive does not allow. */
static int choose_plain_form(struct source *source, uint64_t size, int scratch, struct error *err)
{
	_cleanup_(stream_close) struct stream stream = { .blob = { source->fd, 0, size } };
	const void *piece;
	ssize_t got;
	int r = stream_open(&stream, err);

	if (r < 0 || !stream_is_compressed(&stream))
		return r;
	source->fd = scratch;
	if (lseek(source->fd, 0, SEEK_END) > 0)
		return 0;
	while ((got = stream_read(&stream, &piece, err)) > 0) {
		r = fd_write_all(source->fd, piece, got);
		if (r < 0)
			return error_errno(err, r, "cannot store the decompressed archive");
	}
	return (int)got;
}

int source_open(struct source *source, int fd, int scratch, struct error *err)
{
	struct stat status;

	if (fstat(fd, &status) < 0)
		return error_errno(err, errno, "cannot read it");
	source->fd = fd;
	source->is_folder = S_ISSOCK(status.st_mode);
	if (source->is_folder)
		return 0;
	return choose_plain_form(source, status.st_size, scratch, err) ?: list_members(source, err);
}

static int find_in_archive(const struct source *source, const char *name, struct blob *blob)
{
	for (int links = 0; links < LINKS_MAX; links++) {
		const struct source_member *member = NULL;

		for (size_t i = 0; i < source->member_count; i++)
			if (!strcmp(source->members[i].name, name))
				member = &source->members[i];
		if (!member)
			return -ENOENT;
		if (!member->link) {
			*blob = (struct blob){ fcntl(source->fd, F_DUPFD_CLOEXEC, 0),
				               member->offset, member->size };
			return blob->fd < 0 ? -errno : 0;
		}
		name = member->link;
	}
	return -ELOOP;
}

static int find_in_folder(int channel, const char *name, struct blob *blob)
{
	struct stat status;
	int code = 0, r;

	if (!*name || strlen(name) > UNPACK_NAME_MAX)
		return -EINVAL;
	if (write(channel, name, strlen(name)) < 0)
		return -errno;
	r = packet_receive(channel, &code, sizeof(code), &blob->fd, 0);
	if (r < 0 || code || blob->fd < 0)
		return r ?: error_negative(code);
	if (fstat(blob->fd, &status) < 0)
		return -errno;
	blob->size = status.st_size;
	return 0;
}

int source_find(const struct source *source, const char *name, struct blob *blob, struct error *err)
{
	_cleanup_free_ char *path = normalize("", name);
	int r;

	*blob = (struct blob){ .fd = -1 };
	r = source->is_folder ? find_in_folder(source->fd, path, blob)
	                      : find_in_archive(source, path, blob);
	return r < 0 ? error_errno(err, r, "cannot open %s", path) : 0;
}

void source_free(struct source *source)
{
	for (size_t i = 0; i < source->member_count; i++) {
		free(source->members[i].name);
		free(source->members[i].link);
	}
	free(source->members);
}
