/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Between image_open() and the `unpack` program, which root starts in its output folder as
 *
 *     unpack describe NAME           reads no layer
 *     unpack extract NAME [DIGEST]   fails if the image no longer has that digest
 *
 * NAME picks one image of several, and may be empty. The description goes to standard output: the
 * digest, then each environment entry, each ended by a NUL. A failure's cause goes to standard
 * error.
 */
#pragma once

#include <stdbool.h>
#include <string.h>

#include "base/text.h"

enum {
	/*
	 * An archive; or, for a folder, a SOCK_SEQPACKET socket on which a relative path is
	 * answered with an errno and, if that is 0, a descriptor.
	 */
	UNPACK_SOURCE_FD = 3,
	/* Holds a compressed archive's plain form. Kept from `describe` to `extract`. */
	UNPACK_SCRATCH_FD = 4,
};

#define UNPACK_NAME_MAX 255
#define DIGEST_PREFIX "sha256:"
#define DIGEST_HEX_LENGTH 64

static inline const char *digest_hex(const char *digest)
{
	return digest + strlen(DIGEST_PREFIX);
}

static inline bool digest_is_valid(const char *digest)
{
	return text_starts_with(digest, DIGEST_PREFIX) &&
	       strspn(digest_hex(digest), "0123456789abcdef") == DIGEST_HEX_LENGTH &&
	       !digest_hex(digest)[DIGEST_HEX_LENGTH];
}
