/* SPDX-License-Identifier: Apache-2.0 */
/* Running the `unpack` program, and opening files for it. Nothing that it says is trusted. */
#pragma once

#include "agent/image/image.h"
#include "base/buffer.h"

struct image_unpacker {
	const struct image_request *request;
	int source, scratch; /* as in protocol.h, but `source` may be the folder itself */
	const char *name;
};

/* Both append the image's description, which starts with a valid digest. */

/* The program is confined to `folder`, and can write nothing there. */
int image_unpacker_describe(const struct image_unpacker *unpacker, int folder,
                            struct buffer *description, struct error *err);
/* `digest` may be NULL. */
int image_unpacker_extract(const struct image_unpacker *unpacker, int root, const char *digest,
                           struct buffer *description, struct error *err);
