/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/identity/certificate.h"

#include <openssl/err.h>
#include <openssl/x509v3.h>

#include "base/alloc.h"
#include "base/openssl.h"

#define SERIAL_BITS 127

DEFINE_CLEANUP(GENERAL_NAMES *, GENERAL_NAMES_free)
DEFINE_CLEANUP(X509_EXTENSION *, X509_EXTENSION_free)

void certificates_free(certificate_list *list)
{
	sk_X509_pop_free(list, X509_free);
}

int certificate_failure(struct error *err, const char *message)
{
	const char *reason = ERR_reason_error_string(ERR_peek_error());

	ERR_clear_error();
	return error_set(err, EPROTO, "%s: %s", message, reason ?: "no reason is given");
}

bool certificate_add_extension(X509 *certificate, X509 *issuer, int nid, const char *value)
{
	_cleanup_(X509_EXTENSION_freep) X509_EXTENSION *extension = NULL;
	X509V3_CTX context = {};

	X509V3_set_ctx(&context, issuer, certificate, NULL, NULL, 0);
	extension = X509V3_EXT_nconf_nid(NULL, &context, nid, value);
	return extension && X509_add_ext(certificate, extension, -1);
}

static bool add_extensions(X509 *certificate, const struct certificate_order *order)
{
	/* A SPIFFE ID has none of the characters that mean something to OpenSSL here. */
	_cleanup_free_ char *name = xasprintf("URI:%s", order->spiffe_id);
	X509 *issuer = order->issuer;

	if (!certificate_add_extension(certificate, NULL, NID_subject_alt_name, name) ||
	    !certificate_add_extension(certificate, NULL, NID_subject_key_identifier, "hash"))
		return false;
	if (!issuer)
		return certificate_add_extension(certificate, NULL, NID_basic_constraints,
		                                 "critical,CA:TRUE,pathlen:0") &&
		       certificate_add_extension(certificate, NULL, NID_key_usage,
		                                 "critical,keyCertSign");
	return certificate_add_extension(certificate, issuer, NID_basic_constraints,
	                                 "critical,CA:FALSE") &&
	       certificate_add_extension(certificate, issuer, NID_key_usage,
	                                 "critical,digitalSignature") &&
	       certificate_add_extension(certificate, issuer, NID_ext_key_usage,
	                                 "serverAuth,clientAuth") &&
	       (!X509_get0_subject_key_id(issuer) ||
	        certificate_add_extension(certificate, issuer, NID_authority_key_identifier,
	                                  "keyid"));
}

bool certificate_add_to_subject(X509 *certificate, const char *field, const char *value)
{
	return X509_NAME_add_entry_by_txt(X509_get_subject_name(certificate), field, MBSTRING_UTF8,
	                                  (const unsigned char *)value, -1, -1, 0);
}

X509 *certificate_new(EVP_PKEY *key)
{
	_cleanup_(X509_freep) X509 *certificate = X509_new();
	_cleanup_(BN_freep) BIGNUM *serial = BN_new();

	if (key && certificate && serial && X509_set_version(certificate, X509_VERSION_3) &&
	    X509_set_pubkey(certificate, key) &&
	    BN_rand(serial, SERIAL_BITS, BN_RAND_TOP_ONE, BN_RAND_BOTTOM_ANY) &&
	    BN_to_ASN1_INTEGER(serial, X509_get_serialNumber(certificate)) &&
	    certificate_add_to_subject(certificate, "O", "CorpoClaw"))
		return TAKE_PTR(certificate);
	return NULL;
}

/* With the serial number in its name, no two roots in a bundle of many nodes' share one. */
static bool add_names(X509 *certificate, X509 *issuer)
{
	_cleanup_(BN_freep) BIGNUM *serial =
		ASN1_INTEGER_to_BN(X509_get0_serialNumber(certificate), NULL);
	char *digits = serial ? BN_bn2hex(serial) : NULL;
	bool good = digits && certificate_add_to_subject(certificate, "serialNumber", digits) &&
	            X509_set_issuer_name(certificate, X509_get_subject_name(issuer ?: certificate));

	OPENSSL_free(digits);
	return good;
}

int certificate_make(const struct certificate_order *order, X509 **out, EVP_PKEY **key,
                     struct error *err)
{
	X509 *certificate;

	*key = EVP_EC_gen("P-256");
	*out = certificate = certificate_new(*key);
	if (certificate && add_names(certificate, order->issuer) &&
	    ASN1_TIME_set(X509_getm_notBefore(certificate),
	                  (time_t)order->now - CERTIFICATE_SKEW_SECONDS) &&
	    ASN1_TIME_set(X509_getm_notAfter(certificate), (time_t)order->expires) &&
	    add_extensions(certificate, order) &&
	    X509_sign(certificate, order->issuer ? order->issuer_key : *key, NULL))
		return 0;
	return certificate_failure(err, "cannot make a certificate");
}

int certificate_verify(X509 *certificate, certificate_list *rest, certificate_list *roots,
                       uint64_t now, struct error *err)
{
	_cleanup_(X509_STORE_CTX_freep) X509_STORE_CTX *context = X509_STORE_CTX_new();

	if (!context || !X509_STORE_CTX_init(context, NULL, certificate, rest))
		return certificate_failure(err, "cannot check a certificate");
	X509_STORE_CTX_set0_trusted_stack(context, roots);
	X509_STORE_CTX_set_time(context, 0, (time_t)now);
	/* What is in a SPIFFE bundle need not have signed itself. */
	X509_STORE_CTX_set_flags(context, X509_V_FLAG_PARTIAL_CHAIN);
	if (X509_verify_cert(context) == 1)
		return 0;
	ERR_clear_error();
	return error_set(err, EKEYREJECTED, "the CA's chain does not lead to its bundle: %s",
	                 X509_verify_cert_error_string(X509_STORE_CTX_get_error(context)));
}

uint64_t certificates_expiry(const certificate_list *list)
{
	uint64_t earliest = UINT64_MAX;

	for (int i = 0; i < sk_X509_num(list); i++) {
		struct tm parts;
		time_t end = ASN1_TIME_to_tm(X509_get0_notAfter(sk_X509_value(list, i)), &parts)
		                     ? timegm(&parts)
		                     : 0;

		earliest = MIN(earliest, (uint64_t)MAX(end, 0));
	}
	return earliest;
}

char *certificate_spiffe_id(const X509 *certificate)
{
	_cleanup_(GENERAL_NAMES_freep) GENERAL_NAMES *names =
		X509_get_ext_d2i(certificate, NID_subject_alt_name, NULL, NULL);
	const ASN1_IA5STRING *uri = NULL;

	for (int i = 0; i < sk_GENERAL_NAME_num(names); i++) {
		const GENERAL_NAME *name = sk_GENERAL_NAME_value(names, i);

		if (name->type != GEN_URI)
			continue;
		if (uri)
			return NULL;
		uri = name->d.uniformResourceIdentifier;
	}
	if (!uri || !uri->length || memchr(uri->data, '\0', uri->length))
		return NULL;
	return xstrndup((const char *)uri->data, uri->length);
}
