/* SPDX-License-Identifier: Apache-2.0 */
/* Intel certifies the PCK, the PCK signs the quoting enclave's report, and that binds the key. */
#include "attestation/tdx.h"

#include "base/buffer.h"
#include "evidence/hash.h"

#define HEADER_SIZE 48
#define KEY_TYPE_P256 2
#define TEE_TYPE_TDX 0x81
#define BODY_TDX_1_0 2
#define BODY_TDX_1_5 3
#define DATA_PCK_CHAIN 5
#define DATA_QE_REPORT 6
#define P256_PAIR_SIZE 64

#define TD_UNDER_DEBUG UINT64_C(0xff) /* debugging and the host's profiling */
#define TD_MIGRATABLE (UINT64_C(1) << 29)
#define SGX_DEBUG 2

#define QE_INTEL_SIGNER "dc9e2a7c6f948f17474e34a7fc43ed030f7c1563f1babddf6340c82e0e54a8c5"
#define QE_TDX_PRODUCT 2

struct quote {
	unsigned int version;
	const uint8_t *td;
	size_t td_size;
	size_t signed_size;
	const uint8_t *signature, *key, *qe, *qe_signature;
	struct reader authentication, chain;
};

static uint64_t take_number(struct reader *reader, size_t width)
{
	return little_endian(reader_bytes(reader, width), width);
}

/* As many bytes as the number before them says. */
static struct reader take_sized(struct reader *reader, size_t width)
{
	size_t size = take_number(reader, width);
	const uint8_t *bytes = reader_bytes(reader, size);

	return reader->failed ? (struct reader){ .failed = true } : reader_of(bytes, size);
}

/* It must be of that type, and all that is left. */
static struct reader take_certification(struct reader *reader, unsigned int type)
{
	bool fits = take_number(reader, 2) == type;
	struct reader data = take_sized(reader, 4);

	data.failed |= !fits || reader->left;
	return data;
}

/* Bytes after the quote are ignored: the kernel hands over a whole buffer. */
static bool parse(struct hearing *hearing, const uint8_t *bytes, size_t size, struct quote *out)
{
	struct reader all = reader_of(bytes, size), proof, certification;

	if (!reader_bytes(&all, HEADER_SIZE) || little_endian(bytes + 4, 4) != TEE_TYPE_TDX)
		return REFUSE(hearing, "malformed", "this is not a TDX quote");
	out->version = (unsigned int)little_endian(bytes, 2);
	if ((out->version != 4 && out->version != 5) ||
	    little_endian(bytes + 2, 2) != KEY_TYPE_P256)
		return REFUSE(hearing, "malformed",
		              "the quote is not of version 4 or 5 with a P-256 key");
	out->td_size = TD_SIZE_1_0;
	if (out->version == 5) {
		uint64_t type = take_number(&all, 2);

		out->td_size = type == BODY_TDX_1_5 ? TD_SIZE_1_5 : TD_SIZE_1_0;
		if ((type != BODY_TDX_1_0 && type != BODY_TDX_1_5) ||
		    take_number(&all, 4) != out->td_size)
			return REFUSE(hearing, "malformed",
			              "the quote's body is not of TDX 1.0 or 1.5");
	}
	out->td = reader_bytes(&all, out->td_size);
	out->signed_size = size - all.left;
	proof = take_sized(&all, 4);
	out->signature = reader_bytes(&proof, P256_PAIR_SIZE);
	out->key = reader_bytes(&proof, P256_PAIR_SIZE);
	certification = take_certification(&proof, DATA_QE_REPORT);
	out->qe = reader_bytes(&certification, QE_SIZE);
	out->qe_signature = reader_bytes(&certification, P256_PAIR_SIZE);
	out->authentication = take_sized(&certification, 2);
	out->chain = take_certification(&certification, DATA_PCK_CHAIN);
	if (out->chain.failed)
		return REFUSE(hearing, "malformed", "the quote is cut short, or has no PCK chain");
	return true;
}

static bool qe_binds_key(const struct quote *quote)
{
	_cleanup_buffer_ struct buffer bound = {};
	struct hash digest;

	buffer_append(&bound, quote->key, P256_PAIR_SIZE);
	buffer_append(&bound, quote->authentication.next, quote->authentication.left);
	digest = hash_of_bytes(bound.data, bound.size);
	return hash_is(&digest, quote->qe + QE_REPORT_DATA, HASH_SIZE) &&
	       all_zero(quote->qe + QE_REPORT_DATA + HASH_SIZE, HASH_SIZE);
}

/* The PCK signs the report of any enclave that the host lets ask, so this needs no collateral. */
static bool qe_is_intels(const uint8_t *qe)
{
	struct hash signer;

	hash_load(&signer, qe + QE_MRSIGNER, HASH_SIZE);
	return !strcmp(hash_hex(&signer).text, QE_INTEL_SIGNER) &&
	       little_endian(qe + QE_PRODUCT, 2) == QE_TDX_PRODUCT &&
	       !(qe[QE_ATTRIBUTES] & SGX_DEBUG);
}

static void note_findings(struct hearing *hearing, const struct quote *quote,
                          const struct pck_facts *pck)
{
	static const struct {
		const char *name;
		size_t at, size;
	} registers[] = {
		{ "mrtd", TD_MRTD, 48 },
		{ "rtmr0", TD_RTMR, 48 },
		{ "rtmr1", TD_RTMR + 48, 48 },
		{ "rtmr2", TD_RTMR + 96, 48 },
		{ "rtmr3", TD_RTMR + 144, 48 },
		{ "mrconfigid", TD_MRCONFIGID, 48 },
		{ "mrowner", TD_MROWNER, 48 },
		{ "mrownerconfig", TD_MROWNERCONFIG, 48 },
		{ "mrservicetd", TD_MRSERVICETD, 48 },
		{ "td_attributes", TD_ATTRIBUTES, 8 },
		{ "xfam", TD_XFAM, 8 },
		{ "mrseam", TD_MRSEAM, 48 },
	};
	uint64_t attributes = little_endian(quote->td + TD_ATTRIBUTES, 8);
	char name[16];

	hearing->launch = "mrtd";
	for (size_t i = 0; i < ARRAY_SIZE(registers); i++)
		if (registers[i].at < quote->td_size)
			hearing_register(hearing, registers[i].name, quote->td + registers[i].at,
			                 registers[i].size);
	hearing_register(hearing, "fmspc", pck->fmspc, sizeof(pck->fmspc));
	hearing_register(hearing, "ppid", pck->ppid, sizeof(pck->ppid));
	hearing_level(hearing, "module", quote->td[TD_TCB_SVN]);
	hearing_level(hearing, "module_major", quote->td[TD_TCB_SVN + 1]);
	hearing_level(hearing, "microcode", quote->td[TD_TCB_SVN + 2]);
	hearing_level(hearing, "qe", (uint32_t)little_endian(quote->qe + QE_SVN, 2));
	hearing_level(hearing, "pce", pck->pce_svn);
	for (int i = 0; i < TDX_COMPONENTS; i++) {
		snprintf(name, sizeof(name), "cpu%d", i + 1);
		hearing_level(hearing, name, pck->cpu_svn[i]);
	}
	hearing_claim(hearing, "version", "%u", quote->version);
	hearing->data_size = 64;
	memcpy(hearing->data, quote->td + TD_REPORT_DATA, 64);
	if (attributes & TD_UNDER_DEBUG)
		hearing->exposure = "the trust domain is under debug";
	else if (attributes & TD_MIGRATABLE)
		hearing->exposure = "the trust domain allows a migration service";
}

bool tdx_examine(struct hearing *hearing, const uint8_t *bytes, size_t size)
{
	_cleanup_(EVP_PKEY_freep) EVP_PKEY *key = NULL;
	_cleanup_(chain_release) struct chain chain = {};
	int first = sk_X509_num(hearing->certificates);
	struct tdx_platform platform = {};
	struct quote quote = {};
	X509 *pck;

	if (!parse(hearing, bytes, size, &quote) ||
	    !collateral_add_pem(hearing, quote.chain.next, quote.chain.left))
		return false;
	pck = sk_X509_value(hearing->certificates, first);
	if (!pck || !pck_read_facts(pck, &platform.pck))
		return REFUSE(hearing, "chain",
		              "the quote's chain does not start with a PCK certificate");
	key = ecdsa_key(256, quote.key);
	if (!ecdsa_holds(key, 256, quote.signature, bytes, quote.signed_size))
		return REFUSE(hearing, "signature", "the attestation key did not sign this quote");
	if (!qe_binds_key(&quote))
		return REFUSE(hearing, "signature", "the quoting enclave vouches for another key");
	if (!ecdsa_holds(X509_get0_pubkey(pck), 256, quote.qe_signature, quote.qe, QE_SIZE))
		return REFUSE(hearing, "signature",
		              "the PCK did not sign the quoting enclave's report");
	if (!chain_endorse(hearing, CHAIN_INTEL, pck, &chain) ||
	    !chain_covers(hearing, CHAIN_INTEL, &chain, first))
		return false;
	if (!qe_is_intels(quote.qe))
		return REFUSE(hearing, "chain",
		              "the quoting enclave is not Intel's, or is under debug");
	if (!all_zero(quote.td + TD_MRSIGNERSEAM, 48) ||
	    !all_zero(quote.td + TD_SEAM_ATTRIBUTES, 8))
		return REFUSE(hearing, "chain", "the TDX module is not Intel's, or is under debug");
	hearing->genuine = true;
	note_findings(hearing, &quote, &platform.pck);
	platform.td = quote.td;
	platform.qe = quote.qe;
	platform.root = chain_root(&chain);
	return tdx_apply_statements(hearing, &platform);
}
