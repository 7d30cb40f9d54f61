/* SPDX-License-Identifier: Apache-2.0 */
/* What the guest is told about a file, for how long, and what it may change. */
#include <sys/statfs.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/identity.h"
#include "plugins/vm/files/denied.h"
#include "plugins/vm/files/request.h"

#define RANGE_SHIFT 48
#define RANGES_MAX (1u << (63 - RANGE_SHIFT))

/* The guest sees one filesystem, so the top of an inode number says which of these it is from. */
struct inode_range {
	uint64_t device;
	uint64_t top;
};

uint64_t guest_inode_number(struct service *service, const struct inode_key *key)
{
	struct inode_range range = { key->device, key->number >> RANGE_SHIFT };
	size_t i = 0;

	while (i < service->range_count && memcmp(&service->ranges[i], &range, sizeof(range)) != 0)
		i++;
	if (i == service->range_count && i < RANGES_MAX)
		*ARRAY_PUSH(service->ranges, service->range_count) = range;
	return (uint64_t)i << RANGE_SHIFT | (key->number & ((UINT64_C(1) << RANGE_SHIFT) - 1));
}

static struct fuse_attr describe(struct service *service, const struct node *node,
                                 const struct statx *status)
{
	const struct service_options *options = &service->options;

	return (struct fuse_attr){
		.ino = guest_inode_number(service, &node->key),
		.size = status->stx_size,
		.blocks = status->stx_blocks,
		.atime = status->stx_atime.tv_sec,
		.mtime = status->stx_mtime.tv_sec,
		.ctime = status->stx_ctime.tv_sec,
		.atimensec = status->stx_atime.tv_nsec,
		.mtimensec = status->stx_mtime.tv_nsec,
		.ctimensec = status->stx_ctime.tv_nsec,
		.mode = status->stx_mode,
		.nlink = status->stx_nlink,
		.uid = status->stx_uid == options->host_id ? options->uid : NOBODY,
		.gid = status->stx_gid == options->host_id ? options->gid : NOBODY,
		/* The C library sizes its buffers by this, and each write is a round trip. */
		.blksize = FUSE_DATA_MAX / 2,
	};
}

uint64_t name_seconds(const struct service *service)
{
	return service->options.live ? 1 : 3600;
}

/* A stale size would cut a read short, and a write clears set-id bits behind the guest's back. */
static uint64_t attribute_seconds(const struct service *service, const struct node *node,
                                  const struct statx *status)
{
	bool fleeting = node->changing || status->stx_mode & (S_ISUID | S_ISGID);

	return fleeting && !S_ISDIR(status->stx_mode) ? 0 : name_seconds(service);
}

int entry_describe(struct request *request, const char *name, const struct statx *status,
                   struct fuse_entry_out *out)
{
	struct service *service = request->service;
	struct node *node = nodes_look_up(request->nodes, request->node, name, status);

	if (!node)
		return -ENOMEM;
	node->changing = service->options.live && status->stx_uid == service->options.host_id;
	*out = (struct fuse_entry_out){
		.nodeid = node->id,
		.entry_valid = name_seconds(service),
		.attr_valid = attribute_seconds(service, node, status),
		.attr = describe(service, node, status),
	};
	return 0;
}

static int reply_with_attributes(struct request *request)
{
	struct fuse_attr_out out = {};
	struct statx status;
	int r = node_stat(request->nodes, request->node, &status);

	if (r < 0)
		return r;
	out.attr_valid = attribute_seconds(request->service, request->node, &status);
	out.attr = describe(request->service, request->node, &status);
	return REPLY(request, out);
}

/* fstat() and stat() look alike from here, and the first must work on a file that is replaced. */
static int check_unless_open(struct request *request)
{
	return LIST_EMPTY(&request->node->handles) ? node_check_place(request->nodes, request->node)
	                                           : 0;
}

int serve_getattr(struct request *request)
{
	return check_unless_open(request) ?: reply_with_attributes(request);
}

static int set_owner(const struct request *request, int fd)
{
	const struct service_options *options = &request->service->options;
	const struct fuse_setattr_in *in = &request->setattr;
	bool user = in->valid & FATTR_UID, group = in->valid & FATTR_GID;

	if (options->uid == 0 || !(user || group))
		return 0;
	if ((user && in->uid != options->uid) || (group && in->gid != options->gid))
		return -EPERM;
	return errno_of(fchownat(fd, "", user ? options->host_id : (uid_t)-1,
	                         group ? options->host_id : (gid_t)-1, AT_EMPTY_PATH));
}

static int set_mode(const struct request *request, int fd)
{
	mode_t mode = request->setattr.mode & ALLPERMS;

	if (!(request->setattr.valid & FATTR_MODE))
		return 0;
	if (S_ISLNK(request->node->key.type))
		return -EOPNOTSUPP;
	return request_check_mode(request, mode)
	               ?: errno_of(fchmodat(AT_FDCWD, request_fd_path(request, fd).text, mode, 0));
}

static int set_size(const struct request *request, int fd)
{
	const struct fuse_setattr_in *in = &request->setattr;

	if (!(in->valid & FATTR_SIZE))
		return 0;
	if (!(in->valid & FATTR_FH))
		return errno_of(truncate(request_fd_path(request, fd).text, (off_t)in->size));
	fd = handle_fd(request, in->fh);
	return fd < 0 ? fd : errno_of(ftruncate(fd, (off_t)in->size));
}

static struct timespec time_to_set(bool given, bool now, uint64_t seconds, uint32_t nanoseconds)
{
	if (!given || now)
		return (struct timespec){ .tv_nsec = given ? UTIME_NOW : UTIME_OMIT };
	return (struct timespec){ (time_t)seconds, (long)MIN(nanoseconds, NS_PER_SECOND) };
}

static int set_times(const struct fuse_setattr_in *in, int fd)
{
	const struct timespec times[] = {
		time_to_set(in->valid & FATTR_ATIME, in->valid & FATTR_ATIME_NOW, in->atime,
		            in->atimensec),
		time_to_set(in->valid & FATTR_MTIME, in->valid & FATTR_MTIME_NOW, in->mtime,
		            in->mtimensec),
	};

	/* A change of size sets the time by itself, and for one who does not own the file too. */
	if (!(in->valid & (FATTR_ATIME | FATTR_MTIME)) ||
	    (in->valid & FATTR_SIZE && in->valid & FATTR_MTIME_NOW))
		return 0;
	return errno_of(utimensat(fd, "", times, AT_EMPTY_PATH | AT_SYMLINK_NOFOLLOW));
}

/* Having no capability, we need not clear set-id bits when asked: the host's kernel does. */
int serve_setattr(struct request *request)
{
	int fd = check_unless_open(request) ?: node_reach(request->nodes, request->node), r, told;

	if (fd < 0)
		return fd;
	if (denied_mask_of(&request->service->options.denied, &request->node->key))
		return -EPERM;
	r = set_owner(request, fd) ?: set_mode(request, fd) ?: set_size(request, fd) ?:
	    set_times(&request->setattr, fd);
	/* Even a change that failed may have copied the file up. */
	told = reply_with_attributes(request);
	return r ?: told;
}

int serve_statfs(struct request *request)
{
	int fd = node_reach(request->nodes, request->node);
	struct fuse_statfs_out out;
	struct statfs status;

	if (fd < 0 || fstatfs(fd, &status) < 0)
		return fd < 0 ? fd : -errno;
	out.st = (struct fuse_kstatfs){
		.blocks = status.f_blocks,
		.bfree = status.f_bfree,
		.bavail = status.f_bavail,
		.files = status.f_files,
		.ffree = status.f_ffree,
		.bsize = status.f_bsize,
		.namelen = status.f_namelen,
		.frsize = status.f_frsize,
	};
	return REPLY(request, out);
}
