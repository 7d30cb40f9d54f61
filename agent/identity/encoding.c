/* SPDX-License-Identifier: Apache-2.0 */
/* Certificates and keys, to and from bytes. To write one that is in memory fails only for want of
 * more. */
#include <openssl/err.h>
#include <openssl/pem.h>

#include "agent/identity/certificate.h"
#include "base/alloc.h"
#include "base/openssl.h"

certificate_list *certificates_from_der(const ProtobufCBinaryData *pieces, size_t count)
{
	_cleanup_certificates_ certificate_list *list = sk_X509_new_null();

	for (size_t i = 0; list && i < count; i++) {
		const uint8_t *next = pieces[i].data;

		for (size_t left = pieces[i].len; left;
		     left = pieces[i].len - (next - pieces[i].data)) {
			X509 *certificate = d2i_X509(NULL, &next, (long)left);

			if (!certificate || !sk_X509_push(list, certificate)) {
				X509_free(certificate);
				ERR_clear_error();
				return NULL;
			}
		}
	}
	return sk_X509_num(list) > 0 ? TAKE_PTR(list) : NULL;
}

EVP_PKEY *private_key_from_der(ProtobufCBinaryData der)
{
	const uint8_t *next = der.data;

	return der.len ? d2i_AutoPrivateKey(NULL, &next, (long)der.len) : NULL;
}

static ProtobufCBinaryData adopt(uint8_t *bytes, int size)
{
	ProtobufCBinaryData der = { .len = size };

	if (size <= 0)
		abort();
	der.data = memcpy(xcalloc(1, size), bytes, size);
	OPENSSL_clear_free(bytes, size);
	return der;
}

ProtobufCBinaryData certificate_to_der(const X509 *certificate)
{
	uint8_t *bytes = NULL;
	int size = i2d_X509(certificate, &bytes);

	return adopt(bytes, size);
}

ProtobufCBinaryData private_key_to_der(const EVP_PKEY *key)
{
	uint8_t *bytes = NULL;
	int size = i2d_PrivateKey(key, &bytes);

	return adopt(bytes, size);
}

static void append_written(BIO *memory, int written, struct buffer *out)
{
	char *text = NULL;
	long size = BIO_get_mem_data(memory, &text);

	if (!written || size <= 0)
		abort();
	buffer_append(out, text, size);
}

void certificate_append_pem(const X509 *certificate, struct buffer *out)
{
	_cleanup_(BIO_freep) BIO *memory = BIO_new(BIO_s_mem());

	append_written(memory, PEM_write_bio_X509(memory, certificate), out);
}

void private_key_append_pem(const EVP_PKEY *key, struct buffer *out)
{
	_cleanup_(BIO_freep) BIO *memory = BIO_new(BIO_s_secmem());

	append_written(memory, PEM_write_bio_PrivateKey(memory, key, NULL, NULL, 0, NULL, NULL),
	               out);
}
