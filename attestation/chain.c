/* SPDX-License-Identifier: Apache-2.0 */
#include "attestation/chain.h"

#include "base/alloc.h"
#include "base/openssl.h"
#include "evidence/hash.h"

#define CHAIN_DEPTH_MAX 8

DEFINE_CLEANUP(X509_STORE *, X509_STORE_free)

/* SHA-256 of each whole certificate. docs/attestation.md says where they were compared. */
static const struct {
	enum chain_use use;
	const char *digest;
} pins[] = {
	/* ARK-Milan, ARK-Genoa, ARK-Turin */
	{ CHAIN_AMD, "69d063b45344d26a2e94e1f4210de49ef555308287d4c174445c95639a540bcd" },
	{ CHAIN_AMD, "4c6598d19c18719c5dfd4a7d335f674e5bfe1d8f800cea2cf270c10d103db2f1" },
	{ CHAIN_AMD, "1f084161a44bb6d93778a904877d4819cafa5d05ef4193b2ded9dd9c73dd3f6a" },
	/* Intel SGX Root CA */
	{ CHAIN_INTEL, "44a0196b2b99f889b8e149e95b807a350e7424964399e885a7cbb8ccfab674d3" },
	/* aws.nitro-enclaves */
	{ CHAIN_AWS, "641a0321a3e244efe456463195d606317ed7cdcc3c1756e09893f3c68f79bb5b" },
};

static const char *const wanted[] = {
	[CHAIN_AMD] = "AMD's root; its ASK and ARK must be among the certificates",
	[CHAIN_INTEL] = "Intel's root",
	[CHAIN_AWS] = "AWS's root",
	[CHAIN_NVIDIA] = "one of the reference's gpu.signers",
};

struct common_name certificate_common_name(const X509_NAME *name)
{
	struct common_name out = {};

	X509_NAME_get_text_by_NID(name, NID_commonName, out.text, sizeof(out.text));
	return out;
}

#define SUBJECT(certificate) certificate_common_name(X509_get_subject_name(certificate)).text

struct reader certificate_extension(const X509 *certificate, const char *oid)
{
	ASN1_OBJECT *object = OBJ_txt2obj(oid, 1);
	int at = object ? X509_get_ext_by_OBJ(certificate, object, -1) : -1;
	const ASN1_OCTET_STRING *value;

	ASN1_OBJECT_free(object);
	if (at < 0)
		return (struct reader){ .failed = true };
	value = X509_EXTENSION_get_data(X509_get_ext(certificate, at));
	return reader_of(ASN1_STRING_get0_data(value), (size_t)ASN1_STRING_length(value));
}

bool chain_is_named_signer(const struct hearing *hearing, EVP_PKEY *key)
{
	const Attest__GpuReference *gpu = hearing->reference->gpu;
	uint8_t *der = NULL;
	struct hash digest;
	int size;

	if (!gpu || !key || (size = i2d_PUBKEY(key, &der)) <= 0)
		return false;
	digest = hash_of_bytes(der, (size_t)size);
	OPENSSL_free(der);
	for (size_t i = 0; i < gpu->n_signers; i++)
		if (hash_is(&digest, gpu->signers[i].data, gpu->signers[i].len))
			return true;
	return false;
}

static bool is_pinned(const struct hearing *hearing, enum chain_use use, const X509 *certificate)
{
	struct hash digest;

	if (use == CHAIN_NVIDIA)
		return chain_is_named_signer(hearing, X509_get0_pubkey(certificate));
	if (!X509_digest(certificate, EVP_sha256(), digest.bytes, NULL))
		return false;
	for (size_t i = 0; i < ARRAY_SIZE(pins); i++)
		if (pins[i].use == use && !strcmp(pins[i].digest, hash_hex(&digest).text))
			return true;
	return false;
}

static bool add_roots(struct hearing *hearing, enum chain_use use, X509_STORE *store)
{
	for (int i = 0; i < sk_X509_num(hearing->certificates); i++)
		if (is_pinned(hearing, use, sk_X509_value(hearing->certificates, i)))
			X509_STORE_add_cert(store, sk_X509_value(hearing->certificates, i));
	for (size_t i = 0; i < hearing->reference->n_test_roots; i++) {
		const ProtobufCBinaryData *der = &hearing->reference->test_roots[i];
		const uint8_t *next = der->data;
		_cleanup_(X509_freep) X509 *root = d2i_X509(NULL, &next, (long)der->len);

		if (!root || !X509_STORE_add_cert(store, root))
			return REFUSE(hearing, "malformed", "a test root is not a certificate");
	}
	return true;
}

/* A CRL in the issuer's name must be the issuer's, and current. */
static bool apply_crls(struct hearing *hearing, X509 *certificate, X509 *issuer, bool expected)
{
	time_t now = (time_t)hearing->question->time;

	for (int i = 0; i < sk_X509_CRL_num(hearing->crls); i++) {
		X509_CRL *crl = sk_X509_CRL_value(hearing->crls, i);
		const ASN1_TIME *next = X509_CRL_get0_nextUpdate(crl);
		X509_REVOKED *entry;

		if (X509_NAME_cmp(X509_CRL_get_issuer(crl), X509_get_subject_name(issuer)))
			continue;
		if (X509_CRL_verify(crl, X509_get0_pubkey(issuer)) != 1)
			return REFUSE(hearing, "chain", "'%s' did not sign the CRL in its name",
			              SUBJECT(issuer));
		if (X509_cmp_time(X509_CRL_get0_lastUpdate(crl), &now) >= 0 || !next ||
		    X509_cmp_time(next, &now) <= 0)
			return REFUSE(hearing, "chain", "the CRL of '%s' is not valid at that time",
			              SUBJECT(issuer));
		if (X509_CRL_get0_by_serial(crl, &entry, X509_get0_serialNumber(certificate)) == 1)
			return REFUSE(hearing, "chain", "'%s' is revoked", SUBJECT(certificate));
		expected = false;
	}
	if (expected) {
		_cleanup_free_ char *what = xasprintf("the CRL of '%s'", SUBJECT(issuer));

		hearing_lacks(hearing, what, "a certificate that it revoked would pass");
	}
	return true;
}

static bool explain(struct hearing *hearing, enum chain_use use, X509_STORE_CTX *context,
                    X509 *leaf)
{
	X509 *culprit = X509_STORE_CTX_get_current_cert(context) ?: leaf;
	const char *check = use == CHAIN_NVIDIA ? "gpu" : "chain";
	int code = X509_STORE_CTX_get_error(context);

	switch (code) {
	case X509_V_ERR_UNABLE_TO_GET_ISSUER_CERT:
	case X509_V_ERR_UNABLE_TO_GET_ISSUER_CERT_LOCALLY:
	case X509_V_ERR_SELF_SIGNED_CERT_IN_CHAIN:
	case X509_V_ERR_DEPTH_ZERO_SELF_SIGNED_CERT:
		return REFUSE(hearing, check, "'%s', issued by '%s', does not lead to %s",
		              SUBJECT(culprit),
		              certificate_common_name(X509_get_issuer_name(culprit)).text,
		              wanted[use]);
	default:
		return REFUSE(hearing, check, "'%s': %s", SUBJECT(culprit),
		              X509_verify_cert_error_string(code));
	}
}

bool chain_build(struct hearing *hearing, enum chain_use use, X509 *leaf, struct chain *out)
{
	_cleanup_(X509_STORE_freep) X509_STORE *store = X509_STORE_new();
	_cleanup_(X509_STORE_CTX_freep) X509_STORE_CTX *context = X509_STORE_CTX_new();
	int count;

	if (!store || !context || !add_roots(hearing, use, store) ||
	    !X509_STORE_CTX_init(context, store, leaf, hearing->certificates))
		return REFUSE(hearing, "chain", "OpenSSL cannot start on the chain");
	X509_STORE_CTX_set_time(context, 0, (time_t)hearing->question->time);
	X509_STORE_CTX_set_depth(context, CHAIN_DEPTH_MAX);
	if (use == CHAIN_NVIDIA)
		X509_STORE_CTX_set_flags(context, X509_V_FLAG_PARTIAL_CHAIN);
	if (X509_verify_cert(context) != 1)
		return explain(hearing, use, context, leaf);
	out->certificates = X509_STORE_CTX_get1_chain(context);
	out->test_root = !is_pinned(hearing, use, chain_root(out));
	hearing->verdict->test_root |= out->test_root;

	/* AMD revokes only signing keys, and AWS's certificates last hours. */
	count = sk_X509_num(out->certificates);
	for (int i = 0; i + 1 < count; i++)
		if (!apply_crls(hearing, sk_X509_value(out->certificates, i),
		                sk_X509_value(out->certificates, i + 1),
		                use == CHAIN_INTEL || (use == CHAIN_AMD && i + 2 == count)))
			return false;
	return true;
}

bool chain_endorse(struct hearing *hearing, enum chain_use use, X509 *leaf, struct chain *out)
{
	_cleanup_(BIO_freep) BIO *bio = BIO_new(BIO_s_mem());
	char *subject;
	long size;

	if (!chain_build(hearing, use, leaf, out))
		return false;
	/* This form escapes all but printable ASCII. */
	X509_NAME_print_ex(bio, X509_get_subject_name(chain_root(out)), 0, XN_FLAG_RFC2253);
	size = BIO_get_mem_data(bio, &subject);
	if (size > 0)
		hearing->verdict->root = xstrndup(subject, (size_t)size);
	return true;
}

bool chain_covers(struct hearing *hearing, enum chain_use use, const struct chain *chain, int first)
{
	if (sk_X509_num(hearing->certificates) - first < sk_X509_num(chain->certificates))
		return REFUSE(hearing, "chain", "the evidence does not carry its whole chain");
	for (int i = first; i < sk_X509_num(hearing->certificates); i++) {
		X509 *certificate = sk_X509_value(hearing->certificates, i);
		_cleanup_(chain_release) struct chain own = {};
		bool used = false;

		for (int j = 0; j < sk_X509_num(chain->certificates); j++)
			used |= !X509_cmp(certificate, sk_X509_value(chain->certificates, j));
		if (!used && !chain_build(hearing, use, certificate, &own))
			return false;
	}
	return true;
}

X509 *chain_root(const struct chain *chain)
{
	return sk_X509_value(chain->certificates, sk_X509_num(chain->certificates) - 1);
}

void chain_release(struct chain *chain)
{
	sk_X509_pop_free(chain->certificates, X509_free);
	chain->certificates = NULL;
}
