/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Opening regular files. Nothing else opens one, so a watcher on the host sees what the guest does.
 */
#include <sys/statfs.h>
#include <sys/statvfs.h>

#include "base/alloc.h"
#include "plugins/vm/files/denied.h"
#include "plugins/vm/files/request.h"

/* The guest's kernel sees to the others. O_APPEND comes again with each write. */
#define PASSED_FLAGS (O_ACCMODE | O_TRUNC)
#define OPEN_FOR_EXEC 040 /* the kernel's __FMODE_EXEC */

int handle_fd(const struct request *request, uint64_t id)
{
	const struct handle *handle = slots_get(&request->service->handles, id);

	return handle ? handle->fd : -EBADF;
}

/* Takes `fd`. */
static int reply_with_handle(struct request *request, struct node *node, int fd)
{
	struct handle *handle = xcalloc(1, sizeof(*handle));
	struct fuse_open_out out = {
		.fh = slots_add(&request->service->handles, handle),
		.open_flags = FOPEN_NOFLUSH | (node->changing ? 0 : FOPEN_KEEP_CACHE),
	};

	handle->node = node;
	handle->fd = fd;
	LIST_INSERT_HEAD(&node->handles, handle, siblings);
	node->holds++;
	return REPLY(request, out);
}

static void handle_free(struct service *service, struct handle *handle)
{
	LIST_REMOVE(handle, siblings);
	close(handle->fd);
	node_release(&service->nodes, handle->node);
	free(handle);
}

void handles_close(struct service *service)
{
	for (size_t i = 0; i < service->handles.size; i++)
		if (service->handles.items[i].object)
			handle_free(service, service->handles.items[i].object);
	slots_free(&service->handles);
}

static int check_room(const struct service *service)
{
	return service->handles.used < service->handles_max ? 0 : -ENFILE;
}

static bool may_execute(int fd)
{
	struct statfs status;

	return fstatfs(fd, &status) == 0 && !(status.f_flags & ST_NOEXEC);
}

/* The host does not watch the file's other names, so its mask is opened for the host to see. */
static int refuse_denied(const struct request *request)
{
	const char *mask = denied_mask_of(&request->service->options.denied, &request->node->key);
	int fd;

	if (!mask)
		return 0;
	fd = open(mask, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
	closep(&fd);
	return -EPERM;
}

int serve_open(struct request *request)
{
	int flags = (int)(request->open.flags & PASSED_FLAGS);
	_cleanup_close_ int fd = -1;
	struct statx status;

	fd = check_room(request->service) ?: node_check_place(request->nodes, request->node) ?:
	     refuse_denied(request) ?: request_reopen(request, S_IFREG, flags);
	if (fd < 0)
		return fd;
	if (request->open.flags & OPEN_FOR_EXEC && !may_execute(fd))
		return -EACCES;
	if (flags != O_RDONLY && inode_stat(fd, "", &status) == 0)
		node_update(request->nodes, request->node, &status);
	return reply_with_handle(request, request->node, TAKE_FD(fd));
}

/* Only ever a new file: one that is there might be a fifo or a device. */
static int create_file(const struct request *request)
{
	int flags = (int)(request->create.flags & (O_ACCMODE | O_EXCL)) | O_CLOEXEC;
	mode_t mode = request->create.mode & ALLPERMS;
	int fd = request->name ? openat(request->fd, request->name, flags | O_CREAT | O_EXCL, mode)
	                       : openat(request->fd, ".", flags | O_TMPFILE, mode);

	/* The host was first. The guest's kernel looks again, and opens what it finds. */
	if (fd < 0 && errno == EEXIST && !(flags & O_EXCL))
		return -ESTALE;
	return errno_of(fd) ?: fd;
}

int serve_create(struct request *request)
{
	_cleanup_close_ int fd = -1;
	struct fuse_entry_out out = {};
	struct statx status;
	int r;

	fd = check_room(request->service) ?: request_check_mode(request, request->create.mode) ?:
	     create_file(request);
	if (fd < 0)
		return fd;
	r = inode_stat(fd, "", &status) ?: entry_describe(request, request->name, &status, &out);
	if (r < 0)
		return r;
	buffer_append(request->reply, &out, sizeof(out));
	return reply_with_handle(request, nodes_get(request->nodes, out.nodeid), TAKE_FD(fd));
}

int serve_release(struct request *request)
{
	struct service *service = request->service;
	struct handle *handle = slots_get(&service->handles, request->release.fh);

	if (!handle)
		return -EBADF;
	slots_remove(&service->handles, request->release.fh);
	handle_free(service, handle);
	return 0;
}
