/* SPDX-License-Identifier: Apache-2.0 */
/* The overlay that a staged workspace is, and reading the changes out of it. */
#pragma once

#include "agent/workspace/changes.h"
#include "base/error.h"

struct overlay {
	int base;   /* the private copy */
	int upper;  /* on the layer */
	int merged; /* what the workload saw, without its masks; opened by overlay_scan() */
};

#define OVERLAY_INIT { .base = -1, .upper = -1, .merged = -1 }

/* `overlay->base` is set. The top folder gets that one's owner, mode and times. */
int overlay_mount(struct overlay *overlay, int layer, const char *mount_dir, struct error *err);
/* The same view of a layer that was in use before. Writes nothing, since the layer may be full. */
int overlay_mount_again(struct overlay *overlay, int layer, const char *mount_dir,
                        struct error *err);
void overlay_close(struct overlay *overlay);

struct scan_omissions {
	size_t special;  /* sockets, fifos and devices */
	size_t too_deep; /* paths past TREE_PATH_MAX */
};

/* Visits only the folders that were written to. The changes borrow the overlay's descriptors. */
int overlay_scan(struct overlay *overlay, const char *mount_dir, struct changes *out,
                 struct scan_omissions *omitted, struct error *err);
