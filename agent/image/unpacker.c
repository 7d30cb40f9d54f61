/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/image/unpacker.h"

#include <sys/socket.h>
#include <sys/stat.h>

#include "agent/image/child.h"
#include "agent/image/protocol.h"
#include "agent/image/reference.h"
#include "base/alloc.h"
#include "base/identity.h"
#include "base/packet.h"

static int open_member(const struct image_unpacker *unpacker, const char *path)
{
	_cleanup_close_ int fd = -1;
	struct stat status;

	if (*path == '/' || strstr(path, ".."))
		return -EINVAL;
	fd = image_open_as(unpacker->request->user, unpacker->source, path);
	if (fd < 0)
		return fd;
	/* A folder's descriptor would lead out of the program's chroot. */
	return fstat(fd, &status) == 0 && S_ISREG(status.st_mode) ? TAKE_FD(fd) : -EISDIR;
}

static void serve_files(const struct image_unpacker *unpacker, int channel)
{
	for (;;) {
		char path[UNPACK_NAME_MAX + 1] = {};
		_cleanup_close_ int fd = -1;

		if (TEMP_FAILURE_RETRY(recv(channel, path, UNPACK_NAME_MAX, 0)) <= 0)
			return;
		fd = open_member(unpacker, path);
		if (packet_send(channel, &(int){ -MIN(fd, 0) }, sizeof(int), fd, 0) < 0)
			return;
	}
}

static int run(const struct image_unpacker *unpacker, int folder, const char *action,
               const char *digest, struct buffer *description, struct error *err)
{
	_cleanup_free_ char *program = xasprintf("%s/unpack", unpacker->request->lib_dir);
	const char *argv[] = { program, action, unpacker->name, digest, NULL };
	int passed[] = { unpacker->source, unpacker->scratch }, channel[] = { -1, -1 };
	struct image_child child;
	struct stat status;
	int r;

	if (fstat(unpacker->source, &status) < 0)
		return error_errno(err, errno, "cannot read it");
	if (S_ISDIR(status.st_mode)) {
		if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, channel) < 0)
			return error_errno(err, errno, "cannot make a socket");
		passed[0] = channel[1];
	}
	r = image_child_fork(&child, folder, passed, err);
	if (r == 0) {
		execve(program, (char *const *)argv, (char *[]){ NULL });
		image_child_fail(xasprintf("run %s", program));
	}
	closep(&channel[1]);
	if (r > 0 && channel[0] >= 0)
		serve_files(unpacker, channel[0]);
	closep(&channel[0]);
	if (r > 0)
		r = image_child_finish(&child, "the unpacker", description, err);
	if (r == 0 && !digest_is_valid(description->data))
		return error_set(err, EPROTO, "the unpacker gave no digest");
	return r;
}

int image_unpacker_describe(const struct image_unpacker *unpacker, int folder,
                            struct buffer *description, struct error *err)
{
	return run(unpacker, folder, "describe", NULL, description, err);
}

int image_unpacker_extract(const struct image_unpacker *unpacker, int root, const char *digest,
                           struct buffer *description, struct error *err)
{
	if (fchown(root, NOBODY, NOBODY) < 0 || fchmod(root, 0755) < 0)
		return error_errno(err, errno, "cannot give the unpacker a folder");
	return run(unpacker, root, "extract", digest, description, err);
}
