/* SPDX-License-Identifier: Apache-2.0 */
#include "keys/snp_json.h"

#include <string.h>

#define FAMILY_AT 0x188
#define CHIP_AT 0x1a0
#define CHIP_SIZE 64
#define TURIN_FAMILY 0x1a
#define TURIN_CHIP_SIZE 8
#define NOWHERE 0xff

struct field {
	const char *group; /* the object that it lies in, or NULL */
	const char *name;
	uint16_t at;
	uint8_t size;  /* a number up to 8, and a list of bytes beyond */
	uint8_t since; /* null in a report of an earlier version */
};

/* AMD's SEV-SNP firmware ABI, ATTESTATION_REPORT. */
static const struct field plain_fields[] = {
	{ NULL, "version", 0x000, 4, 0 },
	{ NULL, "guest_svn", 0x004, 4, 0 },
	{ NULL, "policy", 0x008, 8, 0 },
	{ NULL, "family_id", 0x010, 16, 0 },
	{ NULL, "image_id", 0x020, 16, 0 },
	{ NULL, "vmpl", 0x030, 4, 0 },
	{ NULL, "sig_algo", 0x034, 4, 0 },
	{ NULL, "plat_info", 0x040, 8, 0 },
	{ NULL, "key_info", 0x048, 4, 0 },
	{ NULL, "report_data", 0x050, 64, 0 },
	{ NULL, "measurement", 0x090, 48, 0 },
	{ NULL, "host_data", 0x0c0, 32, 0 },
	{ NULL, "id_key_digest", 0x0e0, 48, 0 },
	{ NULL, "author_key_digest", 0x110, 48, 0 },
	{ NULL, "report_id", 0x140, 32, 0 },
	{ NULL, "report_id_ma", 0x160, 32, 0 },
	{ NULL, "cpuid_fam_id", FAMILY_AT, 1, 3 },
	{ NULL, "cpuid_mod_id", 0x189, 1, 3 },
	{ NULL, "cpuid_step", 0x18a, 1, 3 },
	{ NULL, "chip_id", CHIP_AT, CHIP_SIZE, 0 },
	{ "current", "build", 0x1e8, 1, 0 },
	{ "current", "minor", 0x1e9, 1, 0 },
	{ "current", "major", 0x1ea, 1, 0 },
	{ "committed", "build", 0x1ec, 1, 0 },
	{ "committed", "minor", 0x1ed, 1, 0 },
	{ "committed", "major", 0x1ee, 1, 0 },
	{ NULL, "launch_mit_vector", 0x1f8, 8, 5 },
	{ NULL, "current_mit_vector", 0x200, 8, 5 },
	{ "signature", "r", 0x2a0, 72, 0 },
	{ "signature", "s", 0x2e8, 72, 0 },
};

static const struct {
	const char *name;
	uint16_t at;
} tcbs[] = { { "current_tcb", 0x038 },
	     { "reported_tcb", 0x180 },
	     { "committed_tcb", 0x1e0 },
	     { "launch_tcb", 0x1f0 } };

static const struct {
	const char *name;
	uint8_t before_turin, on_turin;
} tcb_parts[] = { { "fmc", NOWHERE, 0 },
	          { "bootloader", 0, 1 },
	          { "tee", 1, 2 },
	          { "snp", 6, 3 },
	          { "microcode", 7, 7 } };

#define FIELD_COUNT (ARRAY_SIZE(plain_fields) + ARRAY_SIZE(tcbs) * ARRAY_SIZE(tcb_parts))

static bool is_turin(const uint8_t *report)
{
	static const uint8_t zeros[CHIP_SIZE - TURIN_CHIP_SIZE];

	if (*report >= 3)
		return report[FAMILY_AT] >= TURIN_FAMILY;
	return !memcmp(report + CHIP_AT + TURIN_CHIP_SIZE, zeros, sizeof(zeros));
}

/* The parts of the TCBs come last, since the fields before them say where those lie. */
static struct field field_number(size_t number, const uint8_t *report)
{
	size_t tcb, part;
	uint8_t at;

	if (number < ARRAY_SIZE(plain_fields))
		return plain_fields[number];
	tcb = (number - ARRAY_SIZE(plain_fields)) / ARRAY_SIZE(tcb_parts);
	part = (number - ARRAY_SIZE(plain_fields)) % ARRAY_SIZE(tcb_parts);
	at = is_turin(report) ? tcb_parts[part].on_turin : tcb_parts[part].before_turin;
	return (struct field){ tcbs[tcb].name, tcb_parts[part].name, tcbs[tcb].at + at,
		               at != NOWHERE, 0 };
}

static bool is_absent(struct field field, const uint8_t *report)
{
	return !field.size || *report < field.since;
}

static json_t *value_of(struct field field, const uint8_t *report)
{
	uint64_t number = 0;

	if (is_absent(field, report))
		return json_null();
	if (field.size > sizeof(number))
		return member_of_numbers(report + field.at, field.size);
	for (size_t i = field.size; i--;)
		number = number << 8 | report[field.at + i];
	return json_integer((json_int_t)number);
}

json_t *snp_json_write(const uint8_t report[SNP_JSON_REPORT_SIZE])
{
	json_t *fields = json_object();

	for (size_t i = 0; i < FIELD_COUNT; i++) {
		struct field field = field_number(i, report);

		if (field.group && !json_object_get(fields, field.group))
			json_object_set_new(fields, field.group, json_object());
		json_object_set_new(field.group ? json_object_get(fields, field.group) : fields,
		                    field.name, value_of(field, report));
	}
	return fields;
}

static bool put_value(struct field field, const json_t *value, uint8_t *report)
{
	_cleanup_buffer_ struct buffer bytes = {};
	uint64_t number = json_integer_value(value);

	if (field.size > sizeof(number)) {
		if (!member_read_numbers(value, &bytes) || bytes.size != field.size)
			return false;
		memcpy(report + field.at, bytes.data, bytes.size);
		return true;
	}
	for (size_t i = 0; i < field.size; i++, number >>= 8)
		report[field.at + i] = number;
	return json_is_integer(value) && !number;
}

int snp_json_read(const json_t *fields, uint8_t report[SNP_JSON_REPORT_SIZE], struct error *err)
{
	memset(report, 0, SNP_JSON_REPORT_SIZE);
	for (size_t i = 0; i < FIELD_COUNT; i++) {
		struct field field = field_number(i, report);
		const json_t *group = field.group ? json_object_get(fields, field.group) : fields;

		if (!is_absent(field, report) &&
		    !put_value(field, json_object_get(group, field.name), report))
			return error_set(err, EBADMSG, "attestation_report lacks a sound %s%s%s",
			                 field.group ?: "", field.group ? "." : "", field.name);
	}
	return 0;
}
