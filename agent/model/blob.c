/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/model/blob.h"

#include <inttypes.h>
#include <openssl/sha.h>

#include "agent/template/contents.h"
#include "agent/workspace/tree.h"
#include "base/alloc.h"
#include "base/fd.h"
#include "base/file.h"
#include "base/status_line.h"
#include "base/text.h"

#define BLOB_MODE 0444
#define PIECE_BYTES (1U << 20)

static struct model_digest spell(const uint8_t *sum)
{
	struct model_digest digest;

	text_hex(stpcpy(digest.text, "sha256:"), sum, SHA256_DIGEST_LENGTH);
	return digest;
}

struct model_digest model_digest_of(const void *data, size_t size)
{
	uint8_t sum[SHA256_DIGEST_LENGTH];

	return spell(SHA256(data, size, sum));
}

EVP_MD_CTX *model_hash_begin(void)
{
	EVP_MD_CTX *hash = EVP_MD_CTX_new();

	if (!hash || !EVP_DigestInit(hash, EVP_sha256()))
		abort();
	return hash;
}

int model_hash_stream(EVP_MD_CTX *hash, int from, int to, uint64_t most, uint64_t *count)
{
	_cleanup_free_ char *piece = xcalloc(1, PIECE_BYTES);

	while (most) {
		ssize_t size = TEMP_FAILURE_RETRY(read(from, piece, MIN(most, PIECE_BYTES)));
		int r;

		if (size <= 0)
			return size < 0 ? -errno : 0;
		r = to < 0 ? 0 : fd_write_all(to, piece, size);
		if (r < 0 || !EVP_DigestUpdate(hash, piece, size))
			return r ?: -EIO;
		most -= size;
		*count += size;
		status_line_count("MiB", *count >> 20);
	}
	return 0;
}

bool model_hash_is(EVP_MD_CTX *hash, const struct model_digest *digest)
{
	uint8_t sum[SHA256_DIGEST_LENGTH];

	return EVP_DigestFinal(hash, sum, NULL) && !strcmp(spell(sum).text, digest->text);
}

char *model_blob_path(const struct model_store *store, const char *digest)
{
	return xasprintf("%s/blobs/%s", store->path, digest);
}

static int note_looks(const struct model_store *store, const char *digest,
                      const struct stat *status)
{
	_cleanup_free_ char *path = path_join("checked", digest);
	_cleanup_buffer_ struct buffer looks = {};

	contents_describe(&looks, status);
	return file_replace(store->dir, path, looks.data, looks.size, 0600, false);
}

static bool looks_the_same(const struct model_store *store, const char *digest,
                           const struct stat *status)
{
	_cleanup_free_ char *path = path_join("checked", digest);
	_cleanup_buffer_ struct buffer looks = {}, noted = {};

	contents_describe(&looks, status);
	return file_read(store->dir, path, looks.size, &noted) == 0 && noted.size &&
	       !strcmp(noted.data, looks.data);
}

static void forget_looks(const struct model_store *store, const char *digest)
{
	_cleanup_free_ char *path = path_join("checked", digest);

	unlinkat(store->dir, path, 0);
}

int model_blob_check(const struct model_store *store, const struct model_blob *blob, bool always,
                     struct error *err)
{
	const char *digest = blob->digest.text;
	_cleanup_free_ char *path = path_join("blobs", digest);
	_cleanup_(EVP_MD_CTX_freep) EVP_MD_CTX *hash = NULL;
	struct stat
		status; /* from before the hash, so that a write during it shows the next time */
	_cleanup_close_ int fd = tree_open_file(store->dir, path, &status);
	uint64_t count = 0;
	int r;

	if (fd == -ENOENT)
		return error_set(err, EBADMSG, "the blob %s is missing", digest);
	if (fd < 0)
		return error_errno(err, fd, "cannot read the blob %s", digest);
	if ((uint64_t)status.st_size != blob->bytes)
		return error_set(err, EBADMSG,
		                 "the blob %s has %jd bytes, and should have %" PRIu64, digest,
		                 (intmax_t)status.st_size, blob->bytes);
	if (status.st_uid != geteuid() || (status.st_mode & ALLPERMS) != BLOB_MODE)
		return error_set(err, EBADMSG, "the blob %s should be root's, with mode %04o",
		                 digest, BLOB_MODE);
	if (!always && looks_the_same(store, digest, &status))
		return 0;
	hash = model_hash_begin();
	r = model_hash_stream(hash, fd, -1, blob->bytes, &count);
	if (!r && model_hash_is(hash, &blob->digest)) {
		note_looks(store, digest, &status); /* or else it is hashed again */
		return 0;
	}
	forget_looks(store, digest);
	return r < 0 ? error_errno(err, r, "cannot read the blob %s", digest)
	             : error_set(err, EBADMSG, "the blob %s has changed", digest);
}

int model_check_blobs(const struct model_store *store, const struct model_record *record,
                      bool always, struct error *err)
{
	int r = 0;

	/* All of them, so that one repair knows of every fault. */
	for (size_t i = 0; i < record->blob_count; i++)
		r = model_blob_check(store, &record->blobs[i], always, err) ?: r;
	return r;
}

int model_blob_adopt(const struct model_store *store, const char *path, const char *digest)
{
	_cleanup_close_ int fd = openat(store->dir, path, O_RDONLY | O_CLOEXEC);
	_cleanup_free_ char *place = path_join("blobs", digest);
	struct stat status;

	if (fd < 0 || fchmod(fd, BLOB_MODE) < 0 || fsync(fd) < 0 ||
	    renameat(store->dir, path, store->dir, place) < 0 || fstat(fd, &status) < 0)
		return -errno;
	return note_looks(store, digest, &status);
}

int model_blob_delete(const struct model_store *store, const char *digest, uint64_t *freed)
{
	_cleanup_free_ char *path = path_join("blobs", digest);
	struct stat status;

	forget_looks(store, digest);
	if (fstatat(store->dir, path, &status, AT_SYMLINK_NOFOLLOW) < 0 ||
	    unlinkat(store->dir, path, 0) < 0)
		return -errno;
	*freed += status.st_size;
	return 0;
}
