/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/model/source.h"

#include <inttypes.h>
#include <linux/openat2.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "agent/confine/confine.h"
#include "agent/model/blob.h"
#include "agent/model/fetch/protocol.h"
#include "agent/paths/paths.h"
#include "agent/workspace/tree.h"
#include "base/alloc.h"
#include "base/fd.h"
#include "base/file.h"
#include "base/spawn.h"

#define CA_FILE_MAX (4U << 20)

char *model_layout_manifest(const struct model_name *name)
{
	return xasprintf("manifests/%s/%s/%s/%s", name->host, name->space, name->model, name->tag);
}

char *model_layout_blob(const struct model_digest *digest)
{
	return xasprintf("blobs/sha256-%s", strchr(digest->text, ':') + 1);
}

static int open_file(const char *folder, const char *name, uint64_t offset,
                     struct model_stream *out, struct error *err)
{
	_cleanup_free_ char *path = path_join(folder, name);
	/* Opening a device can do harm, so it is looked at first. */
	_cleanup_close_ int place =
		file_open_resolved(AT_FDCWD, path, O_PATH, 0, RESOLVE_NO_SYMLINKS);
	struct stat status;
	char link[32];

	/* The folder may be a workload's, and root can read everybody's weights. */
	if (place == -ELOOP)
		return error_set(err, place, "%s leads through a symlink; give the real folder",
		                 path);
	if (place < 0 || fstat(place, &status) < 0)
		return error_errno(err, place < 0 ? place : errno, "cannot open %s", path);
	if (!S_ISREG(status.st_mode) || tree_is_kernel_interface(place))
		return error_set(err, EINVAL, "%s is not a plain file", path);
	snprintf(link, sizeof(link), "/proc/self/fd/%d", place);
	out->fd = open(link, O_RDONLY | O_CLOEXEC);
	if (out->fd < 0 || lseek(out->fd, (off_t)offset, SEEK_SET) < 0)
		return error_errno(err, errno, "cannot open %s", path);
	return 0;
}

/* In a file, since a proxy's address may have a password in it and arguments are public. */
static int write_order(const struct model_source *source, int fd, struct error *err)
{
	_cleanup_buffer_ struct buffer order = {};
	int r;

	buffer_printf(&order, "%s%c%s%c", getenv("https_proxy") ?: getenv("HTTPS_PROXY") ?: "", 0,
	              getenv("no_proxy") ?: getenv("NO_PROXY") ?: "", 0);
	r = source->ca_file ? file_read(AT_FDCWD, source->ca_file, CA_FILE_MAX, &order) : 0;
	if (r < 0)
		return error_errno(err, r, "cannot read %s", source->ca_file);
	r = fd_write_all(fd, order.data, order.size);
	if (r < 0 || lseek(fd, 0, SEEK_SET) < 0)
		return error_errno(err, r ?: errno, "cannot start the fetcher");
	return 0;
}

static int fetch(const struct model_source *source, const char *kind, const char *reference,
                 uint64_t offset, struct model_stream *out, struct error *err)
{
	const struct model_name *name = source->name;
	_cleanup_free_ char *program = path_join(paths_lib_dir(), FETCH_PROGRAM);
	_cleanup_free_ char *start = xasprintf("%" PRIu64, offset);
	_cleanup_free_ char *url = xasprintf("https://%s/v2/%s/%s/%s/%s", name->host, name->space,
	                                     name->model, kind, reference);
	_cleanup_close_ int order = memfd_create("order", MFD_CLOEXEC), body = -1;
	int ends[2], r;

	out->complaints = memfd_create("complaints", MFD_CLOEXEC);
	if (order < 0 || out->complaints < 0 || pipe2(ends, O_CLOEXEC) < 0)
		return error_errno(err, errno, "cannot start the fetcher");
	out->fd = ends[0];
	body = ends[1];
	r = write_order(source, order, err);
	if (r < 0)
		return r;
	r = spawn_program(program, (const char *[]){ program, url, start, NULL },
	                  (const int[]){ order, body, out->complaints }, 3, false);
	if (r < 0)
		return error_errno(err, r, "cannot run %s", program);
	out->fetcher = r;
	return 0;
}

int model_stream_finish(struct model_stream *stream, struct error *err)
{
	char words[512];
	ssize_t length;
	int status = 0;

	closep(&stream->fd);
	if (stream->fetcher && TEMP_FAILURE_RETRY(waitpid(stream->fetcher, &status, 0)) < 0)
		return error_errno(err, errno, "cannot wait for the fetcher");
	stream->fetcher = 0;
	if (!status)
		return 0;
	length = pread(stream->complaints, words, sizeof(words), 0);
	if (length <= 0)
		return error_set(err, EIO, "the fetcher has failed");
	return error_set(err, EIO, "%.*s", (int)length, words);
}

void model_stream_close(struct model_stream *stream)
{
	confine_end_child(&stream->fetcher);
	closep(&stream->fd);
	closep(&stream->complaints);
}

static int read_manifest(const struct model_source *source, const char *reference,
                         struct buffer *out, struct error *err)
{
	_cleanup_(model_stream_close) struct model_stream stream = MODEL_STREAM_INIT;
	_cleanup_free_ char *path = model_layout_manifest(source->name);
	int r = source->folder ? open_file(source->folder, path, 0, &stream, err)
	                       : fetch(source, "manifests", reference, 0, &stream, err);

	if (r < 0)
		return r;
	buffer_truncate(out, 0);
	r = fd_read_all(stream.fd, MODEL_MANIFEST_MAX, out);
	if (r == -EFBIG)
		return error_set(err, r, "its manifest is over the limit of 1 MiB");
	return r < 0 ? error_errno(err, r, "cannot read its manifest")
	             : model_stream_finish(&stream, err);
}

int model_source_read_manifest(const struct model_source *source, struct buffer *out,
                               struct error *err)
{
	const char *pin = source->name->pin.text;
	int r = read_manifest(source, source->name->tag, out, err);
	struct model_digest found = model_digest_of(out->data, out->size);

	if (!*pin || (!r && !strcmp(found.text, pin)))
		return r;
	/* A registry may still have what the tag once meant. */
	if (!source->folder && read_manifest(source, pin, out, NULL) == 0 &&
	    !strcmp(model_digest_of(out->data, out->size).text, pin))
		return 0;
	return r
	               ?: error_set(err, ESTALE,
	                            "the tag has moved to %s, and the pinned manifest is not to be "
	                            "had there; pin the new one, or import a copy of the old",
	                            found.text);
}

int model_source_open_blob(const struct model_source *source, const struct model_blob *blob,
                           uint64_t offset, struct model_stream *out, struct error *err)
{
	_cleanup_free_ char *path = model_layout_blob(&blob->digest);

	return source->folder ? open_file(source->folder, path, offset, out, err)
	                      : fetch(source, "blobs", blob->digest.text, offset, out, err);
}
