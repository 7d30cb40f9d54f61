/* SPDX-License-Identifier: Apache-2.0 */
/* OCI images as root folders, unpacked once for each user and digest under STATE/images. */
#pragma once

#include "base/error.h"
#include "base/identity.h"

struct image {
	char *root;         /* read-only to sandboxes; no setuid bits, no devices */
	char *digest;       /* "sha256:..." of the manifest */
	char **environment; /* the image's own, NULL-terminated */
};

struct image_request {
	const char *reference; /* a relative path in it is under `directory` */
	const char *directory;
	const struct identity *user; /* the image is read with these rights */
	const char *state_dir;
	const char *lib_dir;
};

/* Needs root. Blocks while the image is pulled and unpacked, in children that it waits for. */
int image_open(const struct image_request *request, struct image *out, struct error *err);
void image_free(struct image *image);
