/* SPDX-License-Identifier: Apache-2.0 */
/* The signature covers the binary report, so a field that is put back wrongly only fails it. */
#include "attestation/snp_json.h"

#include <string.h>

#include "attestation/json.h"
#include "base/buffer.h"

#define TURIN_CHIP_ID_SIZE 8

enum form {
	NUMBER,
	OPTIONAL_NUMBER,
	BYTES,
	TCB,
	FIRMWARE,
	SIGNATURE
};

static const struct report_field {
	const char *key;
	enum form form;
	size_t at, size;
} fields[] = {
	{ "version", NUMBER, SNP_VERSION, 4 },
	{ "guest_svn", NUMBER, SNP_GUEST_SVN, 4 },
	{ "policy", NUMBER, SNP_POLICY, 8 },
	{ "family_id", BYTES, SNP_FAMILY_ID, 16 },
	{ "image_id", BYTES, SNP_IMAGE_ID, 16 },
	{ "vmpl", NUMBER, SNP_VMPL, 4 },
	{ "sig_algo", NUMBER, SNP_ALGORITHM, 4 },
	{ "current_tcb", TCB, SNP_CURRENT_TCB, 8 },
	{ "plat_info", NUMBER, SNP_PLATFORM_INFO, 8 },
	{ "key_info", NUMBER, SNP_KEY_INFO, 4 },
	{ "report_data", BYTES, SNP_REPORT_DATA, 64 },
	{ "measurement", BYTES, SNP_MEASUREMENT, 48 },
	{ "host_data", BYTES, SNP_HOST_DATA, 32 },
	{ "id_key_digest", BYTES, SNP_ID_KEY_DIGEST, 48 },
	{ "author_key_digest", BYTES, SNP_AUTHOR_KEY_DIGEST, 48 },
	{ "report_id", BYTES, SNP_REPORT_ID, 32 },
	{ "report_id_ma", BYTES, SNP_REPORT_ID_MA, 32 },
	{ "reported_tcb", TCB, SNP_REPORTED_TCB, 8 },
	{ "cpuid_fam_id", OPTIONAL_NUMBER, SNP_CPUID, 1 },
	{ "cpuid_mod_id", OPTIONAL_NUMBER, SNP_CPUID + 1, 1 },
	{ "cpuid_step", OPTIONAL_NUMBER, SNP_CPUID + 2, 1 },
	{ "chip_id", BYTES, SNP_CHIP_ID, 64 },
	{ "committed_tcb", TCB, SNP_COMMITTED_TCB, 8 },
	{ "current", FIRMWARE, SNP_CURRENT_FIRMWARE, 3 },
	{ "committed", FIRMWARE, SNP_COMMITTED_FIRMWARE, 3 },
	{ "launch_tcb", TCB, SNP_LAUNCH_TCB, 8 },
	{ "launch_mit_vector", OPTIONAL_NUMBER, SNP_LAUNCH_MITIGATIONS, 8 },
	{ "current_mit_vector", OPTIONAL_NUMBER, SNP_CURRENT_MITIGATIONS, 8 },
	{ "signature", SIGNATURE, SNP_SIGNATURE_R, SNP_SCALAR_SIZE },
};

static bool put_number(const json_t *value, uint8_t *out, size_t size)
{
	uint64_t number = (uint64_t)json_integer_value(value);

	for (size_t i = 0; i < size; i++, number >>= 8)
		out[i] = (uint8_t)number;
	return json_is_integer(value) && json_integer_value(value) >= 0 && !number;
}

bool snp_json_read_bytes(const json_t *array, uint8_t *out, size_t size)
{
	for (size_t i = 0; i < size; i++)
		if (!put_number(json_array_get(array, i), out + i, 1))
			return false;
	return json_array_size(array) == size;
}

static bool put_tcb(const json_t *tcb, uint8_t *out)
{
	bool turin = json_is_integer(json_object_get(tcb, "fmc"));

	for (size_t i = 0; i < ARRAY_SIZE(snp_components); i++) {
		int at = snp_components[i].at[turin];

		if (at >= 0 &&
		    !put_number(json_object_get(tcb, snp_components[i].name), out + at, 1))
			return false;
	}
	return true;
}

static bool put_field(const struct report_field *field, const json_t *value, uint8_t *out)
{
	switch (field->form) {
	case OPTIONAL_NUMBER:
		return !value || json_is_null(value) || put_number(value, out, field->size);
	case NUMBER:
		return put_number(value, out, field->size);
	case BYTES:
		return snp_json_read_bytes(value, out, field->size);
	case TCB:
		return put_tcb(value, out);
	case SIGNATURE:
		return snp_json_read_bytes(json_object_get(value, "r"), out, field->size) &&
		       snp_json_read_bytes(json_object_get(value, "s"), out + field->size,
		                           field->size);
	default:
		return put_number(json_object_get(value, "build"), out, 1) &&
		       put_number(json_object_get(value, "minor"), out + 1, 1) &&
		       put_number(json_object_get(value, "major"), out + 2, 1);
	}
}

const char *snp_json_read(const json_t *given, uint8_t report[static SNP_REPORT_SIZE])
{
	memset(report, 0, SNP_REPORT_SIZE);
	for (size_t i = 0; i < ARRAY_SIZE(fields); i++)
		if (!put_field(&fields[i], json_object_get(given, fields[i].key),
		               report + fields[i].at))
			return fields[i].key;
	return NULL;
}

json_t *snp_json_write_bytes(const uint8_t *bytes, size_t size)
{
	json_t *array = json_array();

	for (size_t i = 0; i < size; i++)
		json_array_append_new(array, json_integer(bytes[i]));
	return array;
}

static json_t *write_tcb(const uint8_t *report, const uint8_t *tcb)
{
	bool turin = report[SNP_VERSION] >= 3 ? report[SNP_CPUID] >= SNP_FAMILY_TURIN
	                                      : all_zero(report + SNP_CHIP_ID + TURIN_CHIP_ID_SIZE,
	                                                 64 - TURIN_CHIP_ID_SIZE);
	json_t *levels = json_object();

	for (size_t i = 0; i < ARRAY_SIZE(snp_components); i++) {
		int at = snp_components[i].at[turin];

		json_object_set_new(levels, snp_components[i].name,
		                    at < 0 ? json_null() : json_integer(tcb[at]));
	}
	return levels;
}

static json_t *write_field(const struct report_field *field, const uint8_t *report)
{
	const uint8_t *at = report + field->at;

	if (field->form == OPTIONAL_NUMBER &&
	    report[SNP_VERSION] < (field->at < SNP_CHIP_ID ? 3 : 5))
		return json_null();
	switch (field->form) {
	case BYTES:
		return snp_json_write_bytes(at, field->size);
	case TCB:
		return write_tcb(report, at);
	case FIRMWARE:
		return json_pack("{si si si}", "build", at[0], "minor", at[1], "major", at[2]);
	case SIGNATURE:
		return json_pack("{so so}", "r", snp_json_write_bytes(at, field->size), "s",
		                 snp_json_write_bytes(at + field->size, field->size));
	default:
		return json_integer((json_int_t)little_endian(at, field->size));
	}
}

json_t *snp_json_write(const uint8_t report[static SNP_REPORT_SIZE])
{
	json_t *written = json_object();

	for (size_t i = 0; i < ARRAY_SIZE(fields); i++)
		json_object_set_new(written, fields[i].key, write_field(&fields[i], report));
	return written;
}

static bool add_certificates(struct hearing *hearing, const json_t *table)
{
	const json_t *entry;
	size_t i;

	json_array_foreach(table, i, entry) {
		const json_t *data = json_object_get(entry, "data");
		_cleanup_buffer_ struct buffer bytes = {};
		size_t size = json_array_size(data);

		/* A host's own entries have the type {"OTHER": GUID}. */
		if (!json_is_string(json_object_get(entry, "cert_type")) || !size)
			continue;
		if (!snp_json_read_bytes(data, buffer_extend(&bytes, size), size) ||
		    attestation_json_starts((uint8_t *)bytes.data, size))
			return REFUSE(hearing, "malformed", "'cert_chain' holds no certificate");
		if (!collateral_read(hearing, (uint8_t *)bytes.data, size))
			return false;
	}
	return true;
}

bool snp_from_json(struct hearing *hearing, const uint8_t *text, size_t size,
                   uint8_t report[static SNP_REPORT_SIZE])
{
	json_auto_t *json = attestation_json_read(text, size);
	const json_t *given = json_object_get(json, "attestation_report");
	const char *bad = snp_json_read(given, report);

	if (!given)
		return REFUSE(hearing, "malformed",
		              "this is not JSON with an 'attestation_report'");
	if (bad)
		return REFUSE(hearing, "malformed", "the report's '%s' is missing or misshapen",
		              bad);
	return add_certificates(hearing, json_object_get(json, "cert_chain"));
}
