/* SPDX-License-Identifier: Apache-2.0 */
/* Ed25519, ECDSA and RSA keys in SSH's encodings. OpenSSL does the arithmetic. */
#pragma once

#include <openssl/evp.h>

#include "agent/ssh/wire.h"
#include "base/error.h"

struct ssh_key_type {
	const char *name;
	const char *algorithm; /* OpenSSL's */
	const char *digest;    /* NULL where the algorithm has its own, or a signature picks it */
	const char *curve;     /* these two for ECDSA: SSH's name and OpenSSL's */
	const char *group;
};

/* A zeroed struct may be freed. */
struct ssh_key {
	const struct ssh_key_type *type;
	EVP_PKEY *key;
	struct buffer blob; /* the public key, as it goes on the wire */
};

int ssh_key_read_public(struct reader blob, struct ssh_key *out);
/* A file in OpenSSH's own format, without a passphrase. */
int ssh_key_read_private(const char *text, size_t size, struct ssh_key *out, struct error *err);
void ssh_key_free(struct ssh_key *key);
#define _cleanup_ssh_key_ _cleanup_(ssh_key_free)

/* "SHA256:...", as ssh-keygen prints it. The caller frees it. */
char *ssh_fingerprint(struct reader blob);
