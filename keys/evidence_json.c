/* SPDX-License-Identifier: Apache-2.0 */
#include "keys/evidence_json.h"

#include <openssl/x509.h>

#include "attestation/snp_json.h"
#include "base/alloc.h"
#include "base/text.h"

/* Our addition, which Trustee passes over: what has no place in its forms, in base64. */
#define COLLATERAL "collateral"

Attest__Evidence *key_evidence_new(Attest__Platform platform)
{
	Attest__Evidence *evidence = xcalloc(1, sizeof(*evidence));

	attest__evidence__init(evidence);
	evidence->platform = platform;
	return evidence;
}

ProtobufCBinaryData key_bytes_take(struct buffer *bytes)
{
	size_t size = bytes->size;

	return (ProtobufCBinaryData){ .len = size, .data = (uint8_t *)buffer_take(bytes) };
}

void key_evidence_add_collateral(Attest__Evidence *evidence, struct buffer *bytes)
{
	evidence->collateral = xreallocarray(evidence->collateral, evidence->n_collateral + 1,
	                                     sizeof(*evidence->collateral));
	evidence->collateral[evidence->n_collateral++] = key_bytes_take(bytes);
}

/* Its `cert_type`, by AMD's names. NULL for anything but one of those certificates in DER. */
static const char *amd_role(ProtobufCBinaryData bytes)
{
	const uint8_t *end = bytes.data;
	X509 *certificate = d2i_X509(NULL, &end, (long)bytes.len);
	char name[64] = "";

	if (certificate && end == bytes.data + bytes.len)
		X509_NAME_get_text_by_NID(X509_get_subject_name(certificate), NID_commonName, name,
		                          sizeof(name));
	X509_free(certificate);
	if (!strcmp(name, "SEV-VCEK"))
		return "VCEK";
	if (!strcmp(name, "SEV-VLEK"))
		return "VLEK";
	if (text_starts_with(name, "SEV-"))
		return "ASK";
	return text_starts_with(name, "ARK-") ? "ARK" : NULL;
}

static json_t *write_report(const Attest__Evidence *evidence, json_t *chain)
{
	ProtobufCBinaryData report = evidence->report;

	switch (evidence->platform) {
	case ATTEST__PLATFORM__PLATFORM_SNP:
		if (report.len != SNP_REPORT_SIZE)
			return NULL;
		/* Without a chain, Trustee asks AMD for the chip's certificate. */
		return json_pack("{so sO?}", "attestation_report", snp_json_write(report.data),
		                 "cert_chain", json_array_size(chain) ? chain : NULL);
	case ATTEST__PLATFORM__PLATFORM_TDX:
		return json_pack("{sn so}", "cc_eventlog", "quote",
		                 member_of_base64(report.data, report.len));
	case ATTEST__PLATFORM__PLATFORM_NITRO:
		return json_pack("{so}", "document", member_of_base64(report.data, report.len));
	default:
		return NULL;
	}
}

json_t *key_evidence_write(const Attest__Evidence *evidence, struct error *err)
{
	bool is_snp = evidence->platform == ATTEST__PLATFORM__PLATFORM_SNP;
	json_auto_t *chain = json_array(), *others = json_array();
	json_t *primary;

	for (size_t i = 0; i < evidence->n_collateral; i++) {
		ProtobufCBinaryData bytes = evidence->collateral[i];
		const char *role = is_snp ? amd_role(bytes) : NULL;

		if (role)
			json_array_append_new(
				chain, json_pack("{ss so}", "cert_type", role, "data",
			                         snp_json_write_bytes(bytes.data, bytes.len)));
		else
			json_array_append_new(others, member_of_base64(bytes.data, bytes.len));
	}
	primary = write_report(evidence, chain);
	if (!primary)
		error_format(err, 0, "the evidence is no SNP report, TDX quote or Nitro document");
	else if (json_array_size(others))
		json_object_set(primary, COLLATERAL, others);
	return primary;
}

static bool read_numbers(const json_t *array, struct buffer *out)
{
	size_t size = json_array_size(array);

	return size && snp_json_read_bytes(array, buffer_extend(out, size), size);
}

static int read_collateral(const json_t *list, bool is_chain, Attest__Evidence *out,
                           struct error *err)
{
	const char *name = is_chain ? "cert_chain" : COLLATERAL;

	if (list && !json_is_null(list) && !json_is_array(list))
		return error_set(err, EBADMSG, "%s is not a list", name);
	if (out->n_collateral + json_array_size(list) > KEY_COLLATERAL_MAX)
		return error_set(err, E2BIG, "the evidence has over %d pieces of collateral",
		                 KEY_COLLATERAL_MAX);
	for (size_t i = 0; i < json_array_size(list); i++) {
		_cleanup_buffer_ struct buffer bytes = {};
		const json_t *entry = json_array_get(list, i);

		/* A host's own entries have the type {"OTHER": GUID}. */
		if (is_chain && json_is_object(json_object_get(entry, "cert_type")))
			continue;
		if (is_chain ? !read_numbers(json_object_get(entry, "data"), &bytes)
		             : !member_read_base64(entry, &bytes))
			return error_set(err, EBADMSG, "entry %zu of %s holds no bytes", i, name);
		key_evidence_add_collateral(out, &bytes);
	}
	return 0;
}

static int read_snp(const json_t *primary, struct buffer *report, Attest__Evidence *out,
                    struct error *err)
{
	const char *bad = snp_json_read(json_object_get(primary, "attestation_report"),
	                                buffer_extend(report, SNP_REPORT_SIZE));

	if (bad)
		return error_set(err, EBADMSG, "attestation_report lacks a sound %s", bad);
	return read_collateral(json_object_get(primary, "cert_chain"), true, out, err);
}

int key_evidence_read(const json_t *primary, Attest__Evidence *out, struct error *err)
{
	const char *name = out->platform == ATTEST__PLATFORM__PLATFORM_TDX ? "quote" : "document";
	_cleanup_buffer_ struct buffer report = {};
	int r = 0;

	if (out->platform == ATTEST__PLATFORM__PLATFORM_SNP)
		r = read_snp(primary, &report, out, err);
	else if (!member_read_base64(json_object_get(primary, name), &report))
		r = error_set(err, EBADMSG, "primary_evidence has no %s in base64", name);
	out->report = key_bytes_take(&report);
	return r ?: read_collateral(json_object_get(primary, COLLATERAL), false, out, err);
}
