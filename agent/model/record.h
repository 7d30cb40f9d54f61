/* SPDX-License-Identifier: Apache-2.0 */
/* What the store knows of one name. Only root writes it, from what it has checked. */
#pragma once

#include "agent/model/manifest.h"
#include "base/strings.h"

struct model_record {
	struct model_name name;
	struct model_blob *blobs; /* the manifest first */
	size_t blob_count;
	struct strings tenants; /* none stands for all */
	uint64_t added;         /* in seconds since the epoch */
	int hold;
};

#define MODEL_RECORD_INIT { .hold = -1 }

struct model_records {
	struct model_record *items;
	size_t count;
};

/* Takes the descriptor. `out` needs freeing after a failure too. */
int model_record_read(int fd, struct model_record *out);
char *model_record_text(const struct model_record *record);
void model_record_free(struct model_record *record);
void model_records_free(struct model_records *records);

#define _cleanup_model_ _cleanup_(model_record_free)
#define _cleanup_records_ _cleanup_(model_records_free)

static inline const char *model_record_digest(const struct model_record *record)
{
	return record->blobs[0].digest.text;
}

uint64_t model_record_bytes(const struct model_record *record);
bool model_record_has_blob(const struct model_record *record, const char *digest);
bool model_record_admits(const struct model_record *record, const char *tenant);
