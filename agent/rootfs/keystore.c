/* SPDX-License-Identifier: Apache-2.0 */
/* A JKS is a header with a count, that many entries, and a hash. The entries are never read. */

/* The EVP interface would load OpenSSL's configuration and providers on a sandbox's start. */
#define OPENSSL_API_COMPAT 10101

#include "agent/rootfs/keystore.h"

#include <endian.h>
#include <openssl/sha.h>
#include <string.h>

#include "base/reader.h"
#include "evidence/base64.h"

#define MAGIC_AND_VERSION UINT64_C(0xfeedfeed00000002)
#define COUNT_AT 8
#define TRUSTED_CERTIFICATE 2
#define PEM_BEGIN "-----BEGIN CERTIFICATE-----"
/* The password that every distribution's store has, in UTF-16, and the format's own constant. */
#define HASH_PREFIX "\0c\0h\0a\0n\0g\0e\0i\0tMighty Aphrodite"

static void put_number(struct buffer *out, uint64_t value, size_t width)
{
	uint64_t wire = htobe64(value);

	buffer_append(out, (char *)(&wire + 1) - width, width);
}

static void put_text(struct buffer *out, const char *text)
{
	put_number(out, strlen(text), 2);
	buffer_append(out, text, strlen(text));
}

static bool decode_pem(const char *pem, struct buffer *out)
{
	const char *at = strstr(pem, PEM_BEGIN);
	_cleanup_buffer_ struct buffer letters = {};

	for (at = at ? at + strlen(PEM_BEGIN) : ""; *at && *at != '-'; at++)
		if (*at != '\n')
			buffer_append(&letters, at, 1);
	return letters.size && base64_decode(out, letters.data, letters.size);
}

bool keystore_add_root(struct buffer *store, const char *pem)
{
	struct reader header = reader_of(store->data, store->size);
	bool is_jks = reader_number(&header, COUNT_AT) == MAGIC_AND_VERSION;
	uint32_t count = htobe32(reader_number(&header, sizeof(count)) + 1);
	_cleanup_buffer_ struct buffer certificate = {};
	SHA_CTX hash;

	if (!is_jks || header.left < SHA_DIGEST_LENGTH || !decode_pem(pem, &certificate))
		return false;
	memcpy(store->data + COUNT_AT, &count, sizeof(count));
	buffer_truncate(store, store->size - SHA_DIGEST_LENGTH);
	put_number(store, TRUSTED_CERTIFICATE, 4);
	put_text(store, "corpoclaw");
	put_number(store, 0, 8); /* when it was added */
	put_text(store, "X.509");
	put_number(store, certificate.size, 4);
	buffer_append(store, certificate.data, certificate.size);

	SHA1_Init(&hash);
	SHA1_Update(&hash, HASH_PREFIX, sizeof(HASH_PREFIX) - 1);
	SHA1_Update(&hash, store->data, store->size);
	SHA1_Final(buffer_extend(store, SHA_DIGEST_LENGTH), &hash);
	return true;
}
