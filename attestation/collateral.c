/* SPDX-License-Identifier: Apache-2.0 */
/* Tells the kinds of collateral apart by their content. */
#include <openssl/err.h>
#include <openssl/pem.h>

#include "attestation/hearing.h"
#include "attestation/json.h"

#define TABLE_ENTRY_SIZE 24 /* a GUID, an offset and a length */
#define PEM_START "-----BEGIN "

static bool has_room(struct hearing *hearing)
{
	if (sk_X509_num(hearing->certificates) + sk_X509_CRL_num(hearing->crls) <
	    ATTESTATION_CERTIFICATES_MAX)
		return true;
	return REFUSE(hearing, "malformed", "the limit is %d certificates and CRLs",
	              ATTESTATION_CERTIFICATES_MAX);
}

bool collateral_add_certificate(struct hearing *hearing, const uint8_t *der, size_t size)
{
	const uint8_t *next = der;
	X509 *certificate = has_room(hearing) ? d2i_X509(NULL, &next, (long)size) : NULL;

	if (certificate && next == der + size && sk_X509_push(hearing->certificates, certificate))
		return true;
	X509_free(certificate);
	return REFUSE(hearing, "malformed", "a certificate or CRL is not valid DER");
}

static bool add_der(struct hearing *hearing, const uint8_t *der, size_t size)
{
	const uint8_t *next = der;
	X509_CRL *crl = d2i_X509_CRL(NULL, &next, (long)size);

	if (crl && next == der + size && has_room(hearing) && sk_X509_CRL_push(hearing->crls, crl))
		return true;
	X509_CRL_free(crl);
	return collateral_add_certificate(hearing, der, size);
}

bool collateral_add_pem(struct hearing *hearing, const uint8_t *text, size_t size)
{
	_cleanup_(BIO_freep) BIO *bio = BIO_new_mem_buf(text, (int)size);
	char *name, *header;
	size_t count = 0;
	uint8_t *der;
	long length;

	ERR_clear_error();
	for (; bio && PEM_read_bio(bio, &name, &header, &der, &length); count++) {
		bool added = add_der(hearing, der, (size_t)length);

		OPENSSL_free(name);
		OPENSSL_free(header);
		OPENSSL_free(der);
		if (!added)
			return false;
	}
	if (count && ERR_GET_REASON(ERR_peek_last_error()) == PEM_R_NO_START_LINE)
		return true;
	return REFUSE(hearing, "malformed", "a certificate or CRL is not valid PEM");
}

static bool is_der(const uint8_t *bytes, size_t size)
{
	return size > 2 && bytes[0] == 0x30 && bytes[1] > 0x80 && bytes[1] < 0x84;
}

static bool is_pem(const uint8_t *bytes, size_t size)
{
	return size && memmem(bytes, size, PEM_START, strlen(PEM_START));
}

/* What the host hands an SNP guest with its report; see the GHCB specification, 4.1.8.1. */
static bool is_table(const uint8_t *bytes, size_t size)
{
	struct reader entries = reader_of(bytes, size);
	const uint8_t *entry;

	while ((entry = reader_bytes(&entries, TABLE_ENTRY_SIZE))) {
		if (all_zero(entry, TABLE_ENTRY_SIZE))
			return true;
		if (little_endian(entry + 16, 4) + little_endian(entry + 20, 4) > size)
			break;
	}
	return false;
}

/* Hosts add entries of their own, which are left alone. */
static bool add_table(struct hearing *hearing, const uint8_t *table)
{
	for (size_t i = 0; !all_zero(table + i * TABLE_ENTRY_SIZE, TABLE_ENTRY_SIZE); i++) {
		const uint8_t *entry = table + i * TABLE_ENTRY_SIZE;
		const uint8_t *bytes = table + little_endian(entry + 16, 4);
		size_t size = little_endian(entry + 20, 4);

		if (i == ATTESTATION_COLLATERAL_MAX)
			return REFUSE(hearing, "malformed", "the limit is %d entries in a table",
			              ATTESTATION_COLLATERAL_MAX);
		if (is_der(bytes, size)
		            ? !add_der(hearing, bytes, size)
		            : is_pem(bytes, size) && !collateral_add_pem(hearing, bytes, size))
			return false;
	}
	return true;
}

bool collateral_read(struct hearing *hearing, const uint8_t *bytes, size_t size)
{
	if (is_table(bytes, size))
		return add_table(hearing, bytes);
	if (is_der(bytes, size))
		return add_der(hearing, bytes, size);
	if (attestation_json_starts(bytes, size)) {
		json_auto_t *json = attestation_json_read(bytes, size);

		json_array_append(hearing->statements, json);
		if (json_object_get(json, "tcbInfo") || json_object_get(json, "enclaveIdentity") ||
		    json_object_get(json, "keys"))
			return true;
		return REFUSE(
			hearing, "malformed",
			"JSON among the collateral is not a TCB info, a QE identity or a key set");
	}
	if (is_pem(bytes, size))
		return collateral_add_pem(hearing, bytes, size);
	return REFUSE(hearing, "malformed",
	              "a piece of collateral is not PEM, DER, JSON or an SNP certificate table");
}
