/* SPDX-License-Identifier: Apache-2.0 */
#include "attestation/snp.h"

#include "attestation/chain.h"
#include "attestation/json.h"
#include "base/text.h"

#define AMD_OID "1.3.6.1.4.1.3704.1."
#define OID_PRODUCT AMD_OID "2"
#define OID_CHIP AMD_OID "4"
#define OID_PROVIDER AMD_OID "5"

#define ALGORITHM_ECDSA_P384 1
#define POLICY_MIGRATION_AGENT (UINT64_C(1) << 18)
#define POLICY_DEBUG (UINT64_C(1) << 19)
#define VMPL_MAX 3

enum signing_key {
	KEY_VCEK,
	KEY_VLEK
};

const struct snp_component snp_components[] = {
	{ "fmc", AMD_OID "3.9", { -1, 0 } },      { "bootloader", AMD_OID "3.1", { 0, 1 } },
	{ "tee", AMD_OID "3.2", { 1, 2 } },       { "snp", AMD_OID "3.3", { 6, 3 } },
	{ "microcode", AMD_OID "3.8", { 7, 7 } },
};

static bool signature_holds(const uint8_t *report, const X509 *certificate)
{
	uint8_t signature[96];

	for (size_t i = 0; i < 48; i++) {
		signature[47 - i] = report[SNP_SIGNATURE_R + i];
		signature[95 - i] = report[SNP_SIGNATURE_S + i];
	}
	return all_zero(report + SNP_SIGNATURE_R + 48, SNP_SCALAR_SIZE - 48) &&
	       all_zero(report + SNP_SIGNATURE_S + 48, SNP_REPORT_SIZE - SNP_SIGNATURE_S - 48) &&
	       ecdsa_holds(X509_get0_pubkey(certificate), 384, signature, report, SNP_SIGNATURE_R);
}

/* The certificate of that kind whose key signed the report. */
static X509 *find_signer(struct hearing *hearing, const uint8_t *report, enum signing_key kind)
{
	const char *name = kind == KEY_VCEK ? "VCEK" : "VLEK";
	bool seen = false;

	for (int i = 0; i < sk_X509_num(hearing->certificates); i++) {
		X509 *candidate = sk_X509_value(hearing->certificates, i);

		if (certificate_extension(candidate, kind == KEY_VCEK ? OID_CHIP : OID_PROVIDER)
		            .failed)
			continue;
		if (signature_holds(report, candidate))
			return candidate;
		seen = true;
	}
	if (seen)
		hearing_refuse(hearing, "signature", "the %s did not sign this report", name);
	else
		hearing_refuse(hearing, "chain", "the report's %s is not among the certificates",
		               name);
	return NULL;
}

/* -1 if it has none. */
static int64_t certified_level(const X509 *certificate, const char *oid)
{
	struct reader value = certificate_extension(certificate, oid);
	ASN1_INTEGER *number = d2i_ASN1_INTEGER(NULL, &value.next, (long)value.left);
	int64_t level = number ? ASN1_INTEGER_get(number) : -1;

	ASN1_INTEGER_free(number);
	return level;
}

static struct common_name certified_text(const X509 *certificate, const char *oid)
{
	struct reader value = certificate_extension(certificate, oid);
	ASN1_IA5STRING *text = d2i_ASN1_IA5STRING(NULL, &value.next, (long)value.left);
	struct common_name out = {};

	if (text)
		snprintf(out.text, sizeof(out.text), "%.*s", text->length, text->data);
	ASN1_IA5STRING_free(text);
	return out;
}

/* The key is derived from the TCB, so old firmware cannot sign with a newer one's. */
static bool matches_certificate(struct hearing *hearing, const uint8_t *report, const X509 *signer,
                                bool turin)
{
	struct reader chip = certificate_extension(signer, OID_CHIP);

	if (report[SNP_VERSION] >= 3 && turin != (report[SNP_CPUID] >= SNP_FAMILY_TURIN))
		return REFUSE(hearing, "chain", "the certificate is for another processor family");
	for (size_t i = 0; i < ARRAY_SIZE(snp_components); i++) {
		const struct snp_component *part = &snp_components[i];
		int at = part->at[turin];

		if (at >= 0 && certified_level(signer, part->oid) != report[SNP_REPORTED_TCB + at])
			return REFUSE(hearing, "chain",
			              "the certificate is not for the report's %s version, %u",
			              part->name, report[SNP_REPORTED_TCB + at]);
	}
	/* A host may hide the chip's id. Turin's has 8 bytes. */
	if (chip.failed || all_zero(report + SNP_CHIP_ID, 64))
		return true;
	if (chip.left > 64 || memcmp(chip.next, report + SNP_CHIP_ID, chip.left) != 0 ||
	    !all_zero(report + SNP_CHIP_ID + chip.left, 64 - chip.left))
		return REFUSE(hearing, "chain", "the certificate is for another chip");
	return true;
}

static void note_findings(struct hearing *hearing, const uint8_t *report, bool turin)
{
	static const struct {
		const char *name;
		size_t at, size;
	} registers[] = {
		{ "measurement", SNP_MEASUREMENT, 48 },
		{ "host_data", SNP_HOST_DATA, 32 },
		{ "id_key_digest", SNP_ID_KEY_DIGEST, 48 },
		{ "author_key_digest", SNP_AUTHOR_KEY_DIGEST, 48 },
		{ "family_id", SNP_FAMILY_ID, 16 },
		{ "image_id", SNP_IMAGE_ID, 16 },
		{ "policy", SNP_POLICY, 8 },
		{ "platform_info", SNP_PLATFORM_INFO, 8 },
		{ "vmpl", SNP_VMPL, 1 },
		{ "chip_id", SNP_CHIP_ID, 64 },
	};
	const uint8_t *firmware = report + SNP_CURRENT_FIRMWARE;
	uint64_t policy = little_endian(report + SNP_POLICY, 8);

	hearing->launch = "measurement";
	for (size_t i = 0; i < ARRAY_SIZE(registers); i++)
		hearing_register(hearing, registers[i].name, report + registers[i].at,
		                 registers[i].size);
	/* Firmware that has been replaced since the launch has had its chance at the guest. */
	for (size_t i = 0; i < ARRAY_SIZE(snp_components); i++) {
		int at = snp_components[i].at[turin];

		if (at >= 0)
			hearing_level(
				hearing, snp_components[i].name,
				MIN(report[SNP_REPORTED_TCB + at], report[SNP_LAUNCH_TCB + at]));
	}
	hearing_level(hearing, "guest", (uint32_t)little_endian(report + SNP_GUEST_SVN, 4));
	hearing_claim(hearing, "version", "%u", report[SNP_VERSION]);
	hearing_claim(hearing, "firmware", "%u.%u.%u", firmware[2], firmware[1], firmware[0]);
	if (report[SNP_VERSION] >= 5)
		hearing_register(hearing, "mitigations", report + SNP_LAUNCH_MITIGATIONS, 8);
	hearing->data_size = 64;
	memcpy(hearing->data, report + SNP_REPORT_DATA, 64);
	if (policy & POLICY_DEBUG)
		hearing->exposure = "the guest's policy allows debugging";
	else if (policy & POLICY_MIGRATION_AGENT)
		hearing->exposure = "the guest's policy allows a migration agent";
}

bool snp_examine(struct hearing *hearing, const uint8_t *report, size_t size)
{
	_cleanup_(chain_release) struct chain chain = {};
	uint8_t converted[SNP_REPORT_SIZE] = {};
	struct common_name product;
	unsigned int kind;
	uint64_t version;
	X509 *signer;
	bool turin;

	if (attestation_json_starts(report, size)) {
		if (!snp_from_json(hearing, report, size, converted))
			return false;
		report = converted;
	} else if (size != SNP_REPORT_SIZE) {
		return REFUSE(hearing, "malformed", "an SNP report has %d bytes, and this has %zu",
		              SNP_REPORT_SIZE, size);
	}
	version = little_endian(report + SNP_VERSION, 4);
	kind = report[SNP_KEY_INFO] >> 2 & 7;
	if (version < 2 || version > 5)
		return REFUSE(hearing, "malformed", "SNP report version %u is not one of 2 to 5",
		              (unsigned int)version);
	if (little_endian(report + SNP_ALGORITHM, 4) != ALGORITHM_ECDSA_P384 || kind > KEY_VLEK)
		return REFUSE(hearing, "malformed", "the report is not signed by a VCEK or a VLEK");
	if (little_endian(report + SNP_VMPL, 4) > VMPL_MAX)
		return REFUSE(hearing, "malformed", "the host asked for this report, and no guest");

	signer = find_signer(hearing, report, kind);
	if (!signer || !chain_endorse(hearing, CHAIN_AMD, signer, &chain))
		return false;
	product = certified_text(signer, OID_PRODUCT);
	turin = text_starts_with(product.text, "Turin");
	if (!matches_certificate(hearing, report, signer, turin))
		return false;
	hearing->genuine = true;
	note_findings(hearing, report, turin);
	hearing_claim(hearing, "product", "%s", product.text);
	hearing_claim(hearing, "signer", "%s%s", kind == KEY_VCEK ? "VCEK" : "VLEK of ",
	              certified_text(signer, OID_PROVIDER).text);
	return true;
}
