/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/model/intake.h"

#include <inttypes.h>
#include <sys/statvfs.h>

#include "agent/model/blob.h"
#include "agent/workspace/tree.h"
#include "base/alloc.h"
#include "base/file.h"
#include "base/status_line.h"

#define DISK_RESERVE (UINT64_C(256) << 20) /* the log is on the same disk */
#define TRIES 3

struct intake {
	const struct model_store *store;
	const struct model_source *source;
	char *folder; /* in the store */
	uint64_t received;
};

int model_intake_plan(const struct buffer *manifest, struct model_record *record, struct error *err)
{
	_cleanup_free_ struct model_blobs *listed = xcalloc(1, sizeof(*listed));
	int r = model_manifest_parse_confined(manifest, listed, err);

	if (r < 0)
		return error_wrap(err, r, "its manifest");
	*ARRAY_PUSH(record->blobs, record->blob_count) =
		(struct model_blob){ model_digest_of(manifest->data, manifest->size),
		                     manifest->size };
	for (size_t i = 0; i < listed->count; i++)
		*ARRAY_PUSH(record->blobs, record->blob_count) = listed->items[i];
	return 0;
}

static bool admits_all_of(const struct model_record *known, const struct model_record *record)
{
	for (size_t i = 0; i < record->tenants.count; i++)
		if (!model_record_admits(known, record->tenants.items[i]))
			return false;
	return record->tenants.count || !known->tenants.count;
}

/*
 * A manifest can name any digest. So that it cannot bring one tenant's weights to another, its
 * source has to deliver each blob that the model's tenants could not read before.
 */
static bool is_at_hand(const struct model_store *store, const struct model_records *known,
                       const struct model_record *record, const struct model_blob *blob)
{
	for (size_t i = 0; i < known->count; i++) {
		const struct model_record *other = &known->items[i];

		if (model_record_has_blob(other, blob->digest.text) &&
		    (admits_all_of(other, record) ||
		     (!strcmp(other->name.key, record->name.key) &&
		      !strcmp(model_record_digest(other), model_record_digest(record)))))
			return model_blob_check(store, blob, false, NULL) == 0;
	}
	return false;
}

static int check_room(const struct intake *intake, const struct model_record *record,
                      const bool *wanted, struct error *err)
{
	uint64_t needed = 0, room;
	struct statvfs disk;

	for (size_t i = 0; i < record->blob_count; i++) {
		_cleanup_free_ char *path = path_join(intake->folder, record->blobs[i].digest.text);
		struct stat begun = {};

		tree_stat(intake->store->dir, path, &begun);
		if (wanted[i] && record->blobs[i].bytes > (uint64_t)begun.st_size)
			needed += record->blobs[i].bytes - begun.st_size;
	}
	if (fstatvfs(intake->store->dir, &disk) < 0)
		return error_errno(err, errno, "cannot measure %s", intake->store->path);
	room = disk.f_bavail * disk.f_frsize;
	if (needed && needed + DISK_RESERVE > room)
		return error_set(err, ENOSPC,
		                 "it needs %" PRIu64 " MiB and 256 to spare, and %s has %" PRIu64,
		                 needed >> 20, intake->store->path, room >> 20);
	return 0;
}

/* Appends to the file. -EAGAIN if the source has failed, or has ended early. */
static int receive_rest(struct intake *intake, const struct model_blob *blob, int file,
                        EVP_MD_CTX *hash, uint64_t *have, struct error *err)
{
	_cleanup_(model_stream_close) struct model_stream stream = MODEL_STREAM_INIT;
	int r = model_source_open_blob(intake->source, blob, *have, &stream, err);
	uint64_t before = *have;

	if (r < 0)
		return r;
	r = model_hash_stream(hash, stream.fd, file, blob->bytes - before, have);
	intake->received += *have - before;
	if (r < 0)
		return error_errno(err, r, "cannot store the blob %s", blob->digest.text);
	if (*have == blob->bytes)
		return 0;
	if (model_stream_finish(&stream, err) == 0)
		error_format(err, 0, "the blob %s ends after %" PRIu64 " of its %" PRIu64 " bytes",
		             blob->digest.text, *have, blob->bytes);
	return -EAGAIN;
}

/* It goes on from what an earlier try has left, which is hashed again. */
static int receive(struct intake *intake, const struct model_blob *blob, struct error *err)
{
	_cleanup_free_ char *path = path_join(intake->folder, blob->digest.text);
	_cleanup_close_ int file =
		openat(intake->store->dir, path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
	_cleanup_(EVP_MD_CTX_freep) EVP_MD_CTX *hash = model_hash_begin();
	uint64_t have = 0;
	int r = file < 0 ? -errno : model_hash_stream(hash, file, -1, blob->bytes, &have);

	if (r < 0 || ftruncate(file, (off_t)have) < 0)
		return error_errno(err, r ?: errno, "cannot write to %s", intake->store->path);
	for (int tries = 0; have < blob->bytes; tries++) {
		r = receive_rest(intake, blob, file, hash, &have, err);
		if (r < 0 && (r != -EAGAIN || tries + 1 == TRIES))
			return r;
	}
	if (model_hash_is(hash, &blob->digest))
		return 0;
	unlinkat(intake->store->dir, path, 0);
	return error_set(err, EBADMSG, "what came as the blob %s has another hash",
	                 blob->digest.text);
}

static int move_in(const struct intake *intake, const struct buffer *manifest,
                   const struct model_record *record, const bool *wanted)
{
	const struct model_store *store = intake->store;
	int r = 0;

	for (size_t i = 0; !r && i < record->blob_count; i++) {
		const struct model_blob *blob = &record->blobs[i];
		_cleanup_free_ char *path = path_join(intake->folder, blob->digest.text);

		/* A sound copy stays, since sandboxes may have it open. */
		if (!wanted[i] || model_blob_check(store, blob, false, NULL) == 0)
			continue;
		if (!i)
			r = file_replace(store->dir, path, manifest->data, manifest->size, 0600,
			                 false);
		r = r ?: model_blob_adopt(store, path, blob->digest.text);
	}
	return r ?: file_remove_tree(store->dir, intake->folder);
}

int model_intake_run(const struct model_store *store, const struct model_source *source,
                     const struct buffer *manifest, const struct model_record *record,
                     uint64_t *received, struct error *err)
{
	_cleanup_free_ char *folder = path_join("partial", model_record_digest(record));
	_cleanup_free_ bool *wanted = xcalloc(record->blob_count, sizeof(*wanted));
	_cleanup_records_ struct model_records known = {};
	struct intake intake = { .store = store, .source = source, .folder = folder };
	int r = file_make_dirs(store->dir, folder, 0700);

	if (r < 0)
		return error_errno(err, r, "cannot write to %s", store->path);
	model_store_list(store, &known, NULL); /* a damaged record only shares nothing */
	for (size_t i = 0; i < record->blob_count; i++)
		wanted[i] = !is_at_hand(store, &known, record, &record->blobs[i]);
	r = check_room(&intake, record, wanted, err);
	for (size_t i = 1; !r && i < record->blob_count; i++) {
		_cleanup_free_ char *title =
			xasprintf("getting blob %zu of %zu, of %" PRIu64 " MiB", i,
		                  record->blob_count - 1, record->blobs[i].bytes >> 20);

		status_line_begin(title);
		r = wanted[i] ? receive(&intake, &record->blobs[i], err) : 0;
		status_line_end();
	}
	*received = intake.received;
	if (r < 0)
		return r;
	r = move_in(&intake, manifest, record, wanted);
	return r < 0 ? error_errno(err, r, "cannot write to %s", store->path) : 0;
}
