/* SPDX-License-Identifier: Apache-2.0 */
/* A blob read from start to end: hashed as stored, decompressed, and hashed again if wanted. */
#pragma once

#include <archive.h>
#include <openssl/sha.h>

#include "agent/image/protocol.h"
#include "base/error.h"

/* A range of a file. */
struct blob {
	int fd;
	uint64_t offset, size;
};

struct digest {
	char text[sizeof(DIGEST_PREFIX) + DIGEST_HEX_LENGTH];
};

/* Set `blob`, which is borrowed, and `hash_plain`; zero the rest. */
struct stream {
	struct blob blob;
	bool hash_plain;
	uint64_t stored_read, plain_read;
	SHA256_CTX hash;
	struct archive *decompressor;
	int read_error;
	char block[1 << 16];
};

int stream_open(struct stream *stream, struct error *err);
bool stream_is_compressed(const struct stream *stream);
/* The size of the next decompressed piece, or 0 at the end. */
ssize_t stream_read(struct stream *stream, const void **piece, struct error *err);
/* Reads on to the end. The digest is of the stored bytes, or with `hash_plain` the plain ones. */
int stream_finish(struct stream *stream, struct digest *digest, struct error *err);
void stream_close(struct stream *stream);

struct digest digest_of(const void *data, size_t size);

DEFINE_CLEANUP(struct archive *, archive_read_free)

static inline const char *archive_complaint(struct archive *archive)
{
	return archive_error_string(archive) ?: "the data is damaged";
}

/* In the C locale a name that is not ASCII draws a warning, and stays as it is stored. */
static inline int archive_next_entry(struct archive *archive, struct archive_entry **entry)
{
	int r = archive_read_next_header(archive, entry);

	return r == ARCHIVE_WARN ? ARCHIVE_OK : r;
}
