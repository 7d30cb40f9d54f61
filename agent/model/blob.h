/* SPDX-License-Identifier: Apache-2.0 */
/* One file of the store, which is named by its hash. */
#pragma once

#include <openssl/evp.h>

#include "agent/model/store.h"
#include "base/openssl.h"

struct model_digest model_digest_of(const void *data, size_t size);
EVP_MD_CTX *model_hash_begin(void);
/* Hashes up to `most` bytes of `from`, copies them unless `to` is negative, and counts them. */
int model_hash_stream(EVP_MD_CTX *hash, int from, int to, uint64_t most, uint64_t *count);
bool model_hash_is(EVP_MD_CTX *hash, const struct model_digest *digest);

/* The caller frees it. */
char *model_blob_path(const struct model_store *store, const char *digest);
/* Reads the file only with `always`, or if it does not look as it did when it was last right. */
int model_blob_check(const struct model_store *store, const struct model_blob *blob, bool always,
                     struct error *err);
int model_check_blobs(const struct model_store *store, const struct model_record *record,
                      bool always, struct error *err);
/* Moves in a file of the store that the caller has hashed. */
int model_blob_adopt(const struct model_store *store, const char *path, const char *digest);
int model_blob_delete(const struct model_store *store, const char *digest, uint64_t *freed);
