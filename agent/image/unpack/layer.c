/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/image/unpack/layer.h"

#include <archive_entry.h>
#include <fcntl.h>
#include <sys/stat.h>

#include "agent/image/unpack/bounds.h"
#include "agent/image/unpack/tree.h"
#include "base/alloc.h"
#include "base/fd.h"

#define WHITEOUT ".wh."
#define OPAQUE ".wh..wh..opq"
#define AUFS_INTERNAL ".wh..wh."

struct extraction {
	struct archive *tar;
	struct tree tree;
	struct layer_totals *totals;
};

static void extraction_free(struct extraction *extraction)
{
	archive_read_freep(&extraction->tar);
	tree_free(&extraction->tree);
}

static la_ssize_t feed_tar(struct archive *tar, void *stream, const void **piece)
{
	struct error err;
	ssize_t got = stream_read(stream, piece, &err);

	if (got < 0)
		archive_set_error(tar, (int)-got, "%s", err.message);
	return MAX(got, -1);
}

static bool climbs(const char *path)
{
	_cleanup_free_ char *framed = xasprintf("/%s/", path);

	return strstr(framed, "/../");
}

/* Owners and modes are dropped: any sandbox id may read, and nobody gains a privilege. */
static int write_file(struct extraction *extraction, const char *name, struct archive_entry *entry,
                      struct error *err)
{
	const struct timespec modified = { .tv_sec = archive_entry_mtime(entry) };
	const la_int64_t size = archive_entry_size(entry);
	_cleanup_close_ int fd =
		openat(extraction->tree.parent, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC,
	               archive_entry_perm(entry) & 0111 ? 0755 : 0644);
	la_int64_t offset, written = 0;
	const void *piece;
	size_t length;
	int r;

	if (fd < 0)
		return error_errno(err, errno, "cannot create it");
	while ((r = archive_read_data_block(extraction->tar, &piece, &length, &offset)) ==
	       ARCHIVE_OK) {
		if (offset < 0 || offset > size - (la_int64_t)length)
			return error_set(err, EBADMSG, "it has data beyond its size");
		r = offset != written && lseek(fd, offset, SEEK_SET) < 0
		            ? -errno
		            : fd_write_all(fd, piece, length);
		if (r < 0)
			return error_errno(err, r, "cannot write it");
		written = offset + (la_int64_t)length;
	}
	if (r != ARCHIVE_EOF)
		return error_set(err, EBADMSG, "%s", archive_complaint(extraction->tar));
	if ((written != size && ftruncate(fd, size) < 0) ||
	    futimens(fd, (const struct timespec[]){ modified, modified }) < 0)
		return error_errno(err, errno, "cannot write it");
	return 0;
}

static int create(struct extraction *extraction, const char *name, struct archive_entry *entry,
                  struct error *err)
{
	const char *original = archive_entry_hardlink(entry);
	mode_t type = original ? 0 : archive_entry_filetype(entry);
	int parent = extraction->tree.parent;
	int r = tree_claim(&extraction->tree, name, type == AE_IFDIR);

	if (r)
		return r > 0 ? 0 : error_errno(err, r, "cannot replace it");
	if (original && linkat(AT_FDCWD, original, parent, name, 0) < 0)
		return error_errno(err, errno, "cannot link it to %s", original);
	if (type == AE_IFREG)
		return write_file(extraction, name, entry, err);
	if (type == AE_IFDIR)
		r = mkdirat(parent, name, 0755);
	else if (type == AE_IFLNK)
		r = symlinkat(archive_entry_symlink(entry) ?: "", parent, name);
	/* Devices, FIFOs and sockets are left out. */
	return r < 0 ? error_errno(err, errno, "cannot create it") : 0;
}

static int white_out(struct tree *tree, const char *folder, const char *name, struct error *err)
{
	bool opaque = !strcmp(name, OPAQUE);
	const char *hidden = name + strlen(WHITEOUT);
	int r;

	if (!opaque && text_starts_with(name, AUFS_INTERNAL))
		return 0;
	if (!*hidden || !strcmp(hidden, ".") || !strcmp(hidden, ".."))
		return error_set(err, EINVAL, "the whiteout names no file");
	r = tree_enter(tree, folder, opaque);
	if (!opaque && (r == -ENOENT || r == -ENOTDIR))
		return 0;
	if (r == 0)
		r = opaque ? tree_make_opaque(tree) : tree_white_out(tree, hidden);
	return r < 0 ? error_errno(err, r, "cannot apply the whiteout") : 0;
}

static int count(struct layer_totals *totals, struct archive_entry *entry, struct error *err)
{
	totals->bytes += MIN((uint64_t)archive_entry_size(entry), UNPACKED_SIZE_MAX + 1);
	if (totals->bytes > UNPACKED_SIZE_MAX)
		return error_set(err, EFBIG, "the image unpacks to more than %d GiB",
		                 UNPACKED_GIB_MAX);
	if (++totals->entries > ENTRIES_MAX)
		return error_set(err, E2BIG, "the image has more than %d files", ENTRIES_MAX);
	return 0;
}

static int apply_entry(struct extraction *extraction, struct archive_entry *entry,
                       struct error *err)
{
	_cleanup_free_ char *path = xasprintf("/%s", archive_entry_pathname(entry) ?: "");
	char *name = path + strlen(path);
	int r = count(extraction->totals, entry, err);

	if (r < 0)
		return r;
	if (climbs(path) || climbs(archive_entry_hardlink(entry) ?: ""))
		return error_set(err, EINVAL, "a path in a layer may not contain '..'");
	while (name > path + 1 && name[-1] == '/')
		*--name = '\0';
	name = strrchr(path, '/');
	*name++ = '\0';
	if (!*name || !strcmp(name, "."))
		return 0;
	if (text_starts_with(name, WHITEOUT))
		return white_out(&extraction->tree, path, name, err);
	r = tree_enter(&extraction->tree, path, true);
	if (r < 0)
		return error_errno(err, r, "cannot make its folder");
	return create(extraction, name, entry, err);
}

static int extract(struct stream *stream, struct layer_totals *totals, struct error *err)
{
	_cleanup_(extraction_free) struct extraction extraction = {
		.tar = archive_read_new(),
		.tree.parent = -1,
		.totals = totals,
	};
	struct archive_entry *entry;
	int r;

	archive_read_support_format_tar(extraction.tar);
	archive_read_support_format_empty(extraction.tar);
	r = archive_read_open(extraction.tar, stream, NULL, feed_tar, NULL);
	while (r == ARCHIVE_OK && (r = archive_next_entry(extraction.tar, &entry)) == ARCHIVE_OK) {
		r = apply_entry(&extraction, entry, err);
		if (r < 0)
			return error_wrap(err, r, "%.200s", archive_entry_pathname(entry) ?: "");
	}
	if (r != ARCHIVE_EOF)
		return error_set(err, EBADMSG, "cannot read it as a tar archive: %s",
		                 archive_complaint(extraction.tar));
	return 0;
}

int layer_apply(const struct source *source, const struct manifest_layer *layer,
                struct layer_totals *totals, struct error *err)
{
	_cleanup_(stream_close) struct stream stream = { .hash_plain = layer->digest_is_of_plain };
	int r = source_find(source, layer->file, &stream.blob, err), finished;
	_cleanup_close_ int fd _unused_ = stream.blob.fd;
	struct digest found;

	if (r < 0)
		return r;
	/* Hashing the very bytes that are unpacked leaves no moment in which to swap them. */
	r = stream_open(&stream, err) ?: extract(&stream, totals, err);
	if (r < 0 && (r != -EBADMSG || stream.hash_plain))
		return r;
	finished = stream_finish(&stream, &found, err);
	if (finished == 0 && strcmp(found.text, layer->digest.text) != 0)
		return error_set(err, EBADMSG, "%s does not match its digest", layer->file);
	return finished ?: r;
}
