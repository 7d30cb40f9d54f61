/* SPDX-License-Identifier: Apache-2.0 */
/*
 * An evidence bundle: a folder with an export of the records, and files that follow from it. Those
 * are made from the export and not from the log, by the same code that checks them.
 */
#pragma once

#include "agent/report/findings.h"
#include "agent/verify/export.h"
#include "agent/verify/verify.h"

#define BUNDLE_FORMAT "corpoclaw-evidence"
#define BUNDLE_VERSION 1
/*
 * Raise this with any change to what the same records give in the page, the mapping or the README,
 * and add a bundle of the new edition to tests/system/bundles.
 */
#define BUNDLE_EDITION 3

#define BUNDLE_RECORDS "records.jsonl"
#define BUNDLE_MANIFEST "manifest.json"
#define BUNDLE_FILE_MAX (256u << 20) /* of all but the records */

/* The files beside those two. */
enum bundle_file {
	BUNDLE_CHECKPOINT,
	BUNDLE_KEY,
	BUNDLE_MAPPING,
	BUNDLE_PAGE,
	BUNDLE_README,
	BUNDLE_FILES,
};

extern const char *const bundle_names[BUNDLE_FILES];

/* A zeroed struct may be freed. */
struct bundle {
	struct buffer files[BUNDLE_FILES];
	struct hash_text records_digest;
	json_t *findings, *mapping;
};

/* What the records cannot tell. */
struct bundle_premises {
	const struct log_filter *scope;
	const char *checkpoint; /* the signed note */
	/* The maker's word: `host_gaps`, `expired_records` and `later_records`. */
	const json_t *stated;
};

/* Checks the export, and makes all else from it. `path` is for errors. */
int bundle_derive(struct bundle *out, FILE *records, const char *path,
                  const struct bundle_premises *premises, struct trust *trust, struct error *err);
void bundle_free(struct bundle *bundle);
struct hash_text bundle_digest(const struct buffer *file);

/* Of a log that has passed `verification` with `basis`. -ENODATA if no signed record matches. */
int bundle_write(const char *path, const char *state_dir, const struct log_filter *scope,
                 const struct verification *verification, const struct verify_basis *basis,
                 struct bundle *out, struct error *err);

struct bundle_check {
	struct bundle derived;
	uint64_t edition;
	bool page_checked; /* with the README and the mapping's wording */
};

/*
 * As the release of `own_edition` does it. With no key in `trust`, it takes the bundle's own.
 * -EBADMSG if the bundle does not hold; any other error means that it could not be judged.
 */
int bundle_check(const char *path, struct trust *trust, uint64_t own_edition,
                 struct bundle_check *out, struct error *err);

static inline void bundle_check_free(struct bundle_check *check)
{
	bundle_free(&check->derived);
}
