/* SPDX-License-Identifier: Apache-2.0 */
/* Bringing a model's blobs into the locked store. Root hashes each byte as it writes it. */
#pragma once

#include "agent/model/source.h"
#include "agent/model/store.h"

/* Fills in the record's blobs, of which the first is the manifest itself. */
int model_intake_plan(const struct buffer *manifest, struct model_record *record,
                      struct error *err);
/* Gets those that are missing or damaged, and counts their bytes. It publishes nothing. */
int model_intake_run(const struct model_store *store, const struct model_source *source,
                     const struct buffer *manifest, const struct model_record *record,
                     uint64_t *received, struct error *err);
