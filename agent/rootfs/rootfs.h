/* SPDX-License-Identifier: Apache-2.0 */
/* The file tree that a sandbox sees, put together in the caller's private mount namespace. */
#pragma once

#include <sys/types.h>

#include "base/buffer.h"
#include "base/error.h"
#include "base/identity.h"
#include "plugins/plugin.h"

#define ROOTFS_PATHS_MAX 4096 /* in each list below: a path costs a mount */

#define ROOTFS_HOME "home" /* in options.scratch; the caller may fill it beforehand */
#define ROOTFS_OWN_FOLDER "/.corpoclaw"
#define ROOTFS_BUNDLE ROOTFS_OWN_FOLDER "/ca-bundle.pem"
#define ROOTFS_USUAL_BUNDLE "/etc/ssl/certs/ca-certificates.crt"

struct rootfs_file {
	char *name; /* below ROOTFS_OWN_FOLDER */
	struct buffer contents;
	mode_t mode;
	const char *also_at; /* or NULL */
	char *host_path;     /* a file to mount in place of the contents, or NULL */
};

/* Paths are absolute, as the sandbox sees them. Lists end with NULL. */
struct rootfs_options {
	const char *directory;  /* empty, on a tmpfs that sandbox ids may search */
	const char *image_root; /* NULL: the host's system folders */
	const char *scratch;    /* where the writable home and temporary folders are made */
	const char *state_dir;  /* never shown, whatever folder it lies in */
	const struct identity
		*user; /* the same ids inside; paths from the policy are opened as it */
	const char *user_name;
	const char *home;
	uid_t host_id;
	const char *hostname;
	const char *nameserver;
	bool lookups_wait; /* for a person, so clients are to try more often */
	const struct rootfs_file *own_files;
	size_t own_file_count;
	/* PEM, or NULL. With own files, it joins the system's roots, and ROOTFS_BUNDLE has both. */
	const char *authority;

	const char *workspace;
	const char *workspace_source;
	const char *repository; /* of a workspace that is a linked worktree, or NULL */
	const char *repository_source;
	const char *const *toolchains;
	const char *const *read_only;
	const char *const *denied;   /* files, folders and programs to mask */
	const char *const *programs; /* if there are any, no others may run */
	/* The caller enforces the rules in the kernel too, and wants their targets listed. */
	bool wants_targets;
	/*
	 * The caller watches the masks and fails each open itself. Permissions then let opens get
	 * that far, and a masked folder has empty stand-ins for the entries of the real one.
	 */
	bool masks_watched;
	bool served; /* a file server stands between it and the workload, and wants denied_files */
};

/* A mask, a stand-in inside one, or the real object behind one. */
struct rootfs_object {
	size_t denied_index; /* into options.denied */
	char *path;          /* as the sandbox would name it */
	char *source;        /* as the caller can open it */
	bool is_mask;
};

enum rootfs_list {
	ROOTFS_DENIED,
	ROOTFS_READ_ONLY,
	ROOTFS_PROGRAMS,
	ROOTFS_LIBRARIES, /* the system's folders for them, beside options.programs */
};

/* Where a path leads in the sandbox, under the masks, whether or not anything is there yet. */
struct rootfs_target {
	enum rootfs_list list;
	size_t index;
	char *path;        /* free of symlinks */
	int fd;            /* what is there now, or negative; a denied one is among the objects */
	int anchor;        /* a folder above it on its mount, or negative; several share one */
	const char *names; /* the end of `path`, from the anchor down */
};

struct rootfs {
	char *root;
	struct corpoclaw_mount **mounts; /* for the plugin; NULL-terminated */
	size_t mount_count;
	char **masked_paths; /* likewise */
	size_t masked_count;
	struct corpoclaw_denied_file **denied_files; /* likewise */
	size_t denied_file_count;
	struct rootfs_object *objects;
	size_t object_count;
	struct rootfs_target *targets;
	size_t target_count;
	struct rootfs_anchor *anchors;
	size_t anchor_count;
};

int rootfs_build(const struct rootfs_options *options, struct rootfs *out, struct error *err);
/* False for a home, such as /bin, that a sandbox gets no folder of its own for. */
bool rootfs_gives_home(const char *home);
/* Fills an empty buffer with the host's bundle of roots, if it has one. */
void rootfs_read_host_roots(struct buffer *out);
/* Frees the description. The mounts go with the namespace. */
void rootfs_free(struct rootfs *rootfs);

/*
 * The targets alone, in a tree at out->root that another has put together: a guest's. Of the
 * options it reads the workspace and the lists, and a denied target keeps its descriptor.
 */
int rootfs_find_targets(const struct rootfs_options *options, struct rootfs *out,
                        struct error *err);
void rootfs_free_targets(struct rootfs *rootfs);

/* Whether that path is a masked one, or lies below one. */
bool rootfs_masks(const struct rootfs *rootfs, const char *path);
