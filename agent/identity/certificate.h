/* SPDX-License-Identifier: Apache-2.0 */
/* Certificates as the X509-SVID specification wants them. Times are seconds since the epoch. */
#pragma once

#include <openssl/x509.h>
#include <protobuf-c/protobuf-c.h>
#include <stdbool.h>

#include "base/buffer.h"
#include "base/error.h"
#include "base/openssl.h"

/* Each certificate is dated back by this, for a verifier whose clock is behind. */
#define CERTIFICATE_SKEW_SECONDS 60
#define CERTIFICATE_SERIAL_SIZE 33 /* of ours, in hexadecimal and with a NUL */

typedef STACK_OF(X509) certificate_list;

void certificates_free(certificate_list *list);
DEFINE_CLEANUP(certificate_list *, certificates_free)
#define _cleanup_certificates_ _cleanup_(certificates_freep)

/* Of that key, with a random serial number and our name as its organisation. NULL on failure. */
X509 *certificate_new(EVP_PKEY *key);
bool certificate_add_to_subject(X509 *certificate, const char *field, const char *value);
/* `value` is as in OpenSSL's configuration files. */
bool certificate_add_extension(X509 *certificate, X509 *issuer, int nid, const char *value);

struct certificate_order {
	const char *spiffe_id;
	uint64_t now;
	uint64_t expires;
	X509 *issuer; /* NULL for a root, which signs itself */
	EVP_PKEY *issuer_key;
};

/* With a new P-256 key. Both are to be freed even if this fails. */
int certificate_make(const struct certificate_order *order, X509 **out, EVP_PKEY **key,
                     struct error *err);
/* Whether `rest` leads from it to one of the roots, at that time. */
int certificate_verify(X509 *certificate, certificate_list *rest, certificate_list *roots,
                       uint64_t now, struct error *err);
/* The earliest among them. */
uint64_t certificates_expiry(const certificate_list *list);
/* Its one URI, for the caller to free; NULL if it has none or several. */
char *certificate_spiffe_id(const X509 *certificate);
/* "message: OpenSSL's reason", which also empties OpenSSL's queue of errors. */
int certificate_failure(struct error *err, const char *message);

/* encoding.c. A piece may hold several certificates. NULL unless all of it is certificates. */
certificate_list *certificates_from_der(const ProtobufCBinaryData *pieces, size_t count);
EVP_PKEY *private_key_from_der(ProtobufCBinaryData der);
/* These two are for free(). */
ProtobufCBinaryData certificate_to_der(const X509 *certificate);
ProtobufCBinaryData private_key_to_der(const EVP_PKEY *key);
void certificate_append_pem(const X509 *certificate, struct buffer *out);
void private_key_append_pem(const EVP_PKEY *key, struct buffer *out);
