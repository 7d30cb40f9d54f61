/* SPDX-License-Identifier: Apache-2.0 */
/* Which blobs a model's manifest names. */
#pragma once

#include <stdint.h>

#include "base/buffer.h"
#include "policy-compiler/model_name.h"

#define MODEL_MANIFEST_MAX (1U << 20)
#define MODEL_BLOBS_MAX 1024 /* each costs a mount */
#define MODEL_BLOB_BYTES_MAX (UINT64_C(1) << 42)

struct model_blob {
	struct model_digest digest;
	uint64_t bytes;
};

/* No digest comes twice. */
struct model_blobs {
	size_t count;
	struct model_blob items[MODEL_BLOBS_MAX];
};

int model_manifest_parse(const char *text, size_t size, struct model_blobs *out, struct error *err);
/* The same in a child without privilege. Needs root. */
int model_manifest_parse_confined(const struct buffer *text, struct model_blobs *out,
                                  struct error *err);
