/* SPDX-License-Identifier: Apache-2.0 */
/* What the operations share. Each returns 0 or the guest's -errno. */
#pragma once

#include <fcntl.h>
#include <linux/fuse.h>

#include "base/error.h"
#include "base/reader.h"
#include "plugins/vm/files/service.h"
#include "schemas/guest_protocol.h"

struct request {
	struct service *service;
	struct nodes *nodes;
	uint32_t opcode;
	struct node *node; /* for an operation that is about one */
	int fd;            /* the node's, for one that works in a folder */
	/* The fixed part of the message. */
	union {
		uint8_t fixed[sizeof(struct fuse_setattr_in)];
		struct fuse_batch_forget_in batch_forget;
		struct fuse_copy_file_range_in copy;
		struct fuse_create_in create;
		struct fuse_fallocate_in fallocate;
		struct fuse_forget_in forget;
		struct fuse_fsync_in fsync;
		struct fuse_init_in init;
		struct fuse_link_in link;
		struct fuse_lseek_in lseek;
		struct fuse_mkdir_in mkdir;
		struct fuse_mknod_in mknod;
		struct fuse_open_in open;
		struct fuse_read_in read;
		struct fuse_release_in release;
		struct fuse_rename2_in rename;
		struct fuse_setattr_in setattr;
		struct fuse_write_in write;
	};
	const char *name; /* checked, for an operation that has one */
	struct reader rest;
	struct buffer *reply;
};

#define REPLY(request, value) (buffer_append((request)->reply, &(value), sizeof(value)), 0)

static inline int errno_of(long result)
{
	return result < 0 ? error_negative(errno) : 0;
}

/* A path that leads to what a descriptor is open on, and no further. */
struct fd_path {
	char text[32];
};

/* request.c */

int request_take_string(struct request *request, size_t length_max, const char **out);
/* One entry of a folder: not empty, not "." or "..", and without a slash. */
int request_take_name(struct request *request, const char **out);
/* Resolves a node id to a folder, and returns its descriptor. */
int request_folder(struct request *request, uint64_t id, struct node **out);
int request_check_mode(const struct request *request, uint32_t mode);
struct fd_path request_fd_path(const struct request *request, int fd);
/* Opens the request's node, which must be of that type. Returns a new descriptor. */
int request_reopen(struct request *request, mode_t type, int flags);

/* attributes.c */

uint64_t guest_inode_number(struct service *service, const struct inode_key *key);
/* How long the guest may go by what it was told of a name. */
uint64_t name_seconds(const struct service *service);
/* Gives the guest a reference to what is at `name` in the request's folder. */
int entry_describe(struct request *request, const char *name, const struct statx *status,
                   struct fuse_entry_out *out);
int serve_getattr(struct request *request);
int serve_setattr(struct request *request);
int serve_statfs(struct request *request);

/* names.c */

int entry_look_up(struct request *request, struct fuse_entry_out *out);
int serve_lookup(struct request *request);
int serve_forget(struct request *request);
int serve_batch_forget(struct request *request);
int serve_readlink(struct request *request);
int serve_symlink(struct request *request);
int serve_mknod(struct request *request);
int serve_mkdir(struct request *request);
int serve_link(struct request *request);
int serve_remove(struct request *request);
int serve_rename(struct request *request);

/* handles.c */

int handle_fd(const struct request *request, uint64_t id);
void handles_close(struct service *service);
int serve_open(struct request *request);
int serve_create(struct request *request);
int serve_release(struct request *request);

/* contents.c */

int serve_read(struct request *request);
int serve_write(struct request *request);
int serve_fsync(struct request *request);
int serve_fallocate(struct request *request);
int serve_lseek(struct request *request);
int serve_copy(struct request *request);

/* listing.c */

void listings_free(struct service *service);
int serve_opendir(struct request *request);
int serve_readdir(struct request *request);
int serve_fsyncdir(struct request *request);
