/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

#include "agent/image/unpack/manifest.h"

/* What an image's layers have used so far. */
struct layer_totals {
	uint64_t bytes, entries;
};

/* Lays the layer over "/", which confine() has made the image's root, and checks its digest. */
int layer_apply(const struct source *source, const struct manifest_layer *layer,
                struct layer_totals *totals, struct error *err);
