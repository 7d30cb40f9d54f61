/* SPDX-License-Identifier: Apache-2.0 */
#include "keys/devices.h"

#include <cbor.h>
#include <criterion/criterion.h>

#include "base/file.h"
#include "tests/unit/timeout.h"

TestSuite(key_devices, .timeout = TEST_TIMEOUT_S);

static void put(int folder, const char *name, const void *data, size_t size)
{
	cr_assert_eq(file_replace(folder, name, data, size, 0600, false), 0);
}

/* Plain files stand in for configfs. */
Test(key_devices, a_report_and_the_hosts_certificates_come_from_tsm)
{
	const uint8_t table[] = {
		1, [16] = 72, [20] = 2, [24] = 2, [40] = 74, [44] = 1, [72] = 0x30, 0, 'x'
	};
	Attest__Evidence *evidence = key_evidence_new(ATTEST__PLATFORM__PLATFORM_UNSPECIFIED);
	ProtobufCBinaryData nonce = { 2, (uint8_t *)"ab" };
	char path[] = "/tmp/corpoclaw-tsm-XXXXXX";
	_cleanup_close_ int entry = open(mkdtemp(path), O_DIRECTORY | O_CLOEXEC);
	_cleanup_buffer_ struct buffer written = {};

	put(entry, "provider", "arm_cca_guest\n", 14);
	cr_assert_eq(tsm_platform(entry, &evidence->platform, NULL), -ENOTSUP);
	put(entry, "provider", "sev_guest\n", 10);
	cr_assert_eq(tsm_platform(entry, &evidence->platform, NULL), 0);
	put(entry, "inblob", "", 0);
	put(entry, "outblob", "report", 6);
	put(entry, "auxblob", table, sizeof(table));
	put(entry, "generation", "2\n", 2);
	cr_assert_eq(tsm_collect(entry, nonce, evidence, NULL), -EBUSY);
	put(entry, "generation", "1\n", 2);
	cr_assert_eq(tsm_collect(entry, nonce, evidence, NULL), 0);
	cr_assert_eq(file_read(entry, "inblob", 100, &written), 0);
	cr_assert(written.size == 64 && !memcmp(written.data, (char[64]){ "ab" }, 64));
	cr_assert(evidence->report.len == 6 && evidence->n_collateral == 1 &&
	          evidence->collateral->len == 2);
	cr_assert_lt(tsm_read_certificates(table, sizeof(table) - 1, evidence, NULL), 0);
	attest__evidence__free_unpacked(evidence, NULL);
	file_remove_tree(AT_FDCWD, path);
}

Test(key_devices, a_request_to_the_nitro_module_is_cbor)
{
	uint8_t nonce[KEY_NONCE_MAX];

	memset(nonce, 0xf6, sizeof(nonce));
	for (size_t size = 1; size <= sizeof(nonce); size++) {
		_cleanup_buffer_ struct buffer request = {};
		struct cbor_load_result result;
		struct cbor_pair *members;
		cbor_item_t *item;

		nsm_write_request((ProtobufCBinaryData){ size, nonce }, &request);
		item = cbor_load((uint8_t *)request.data, request.size, &result);
		cr_assert(item && result.read == request.size);
		members = cbor_map_handle(cbor_map_handle(item)->value);
		cr_assert_arr_eq(cbor_string_handle(members[1].key), "nonce", 5);
		cr_assert_eq(cbor_bytestring_length(members[1].value), size);
		cbor_decref(&item);
	}
}

Test(key_devices, the_nitro_modules_answers)
{
	static const char failure[] = "\241\145Error\157InvalidArgument";
	Attest__Evidence *evidence = key_evidence_new(ATTEST__PLATFORM__PLATFORM_NITRO);
	char success[26 + 300] = "\241\153Attestation\241\150document\131\001\054";
	struct error err;

	cr_assert_lt(nsm_read_response(failure, strlen(failure), evidence, &err), 0);
	cr_assert_str_eq(err.message, "/dev/nsm answers InvalidArgument");
	cr_assert_lt(nsm_read_response(success, sizeof(success) - 1, evidence, NULL), 0);
	cr_assert_eq(nsm_read_response(success, sizeof(success), evidence, NULL), 0);
	cr_assert_eq(evidence->report.len, 300);
	attest__evidence__free_unpacked(evidence, NULL);
}
