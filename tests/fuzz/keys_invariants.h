/* SPDX-License-Identifier: Apache-2.0 */
/* What holds for any bytes that reach a key broker or its client. */
#pragma once

#include <openssl/ec.h>

#include "attestation/snp.h"
#include "base/alloc.h"
#include "evidence/base64.h"
#include "keys/address.h"
#include "keys/devices.h"
#include "keys/jwe.h"
#include "keys/protocol.h"

#define KEYS_SAMPLE_SECRET "secret"

static inline EVP_PKEY *keys_sample_key(void)
{
	static EVP_PKEY *key;

	return key = key ?: EVP_EC_gen("P-256");
}

static inline char *keys_sample_attestation(Attest__Platform platform)
{
	struct kbs_binding binding = {
		"nonce", keys_sample_key(),
		"{\"nvidia\":{\"device_evidence_list\":[{\"arch\":\"A\"}]}}"
	};
	Attest__Evidence evidence = ATTEST__EVIDENCE__INIT;
	bool is_snp = platform == ATTEST__PLATFORM__PLATFORM_SNP;
	uint8_t report[SNP_REPORT_SIZE] = { 3 };

	evidence.platform = platform;
	evidence.report = (ProtobufCBinaryData){ is_snp ? sizeof(report) : 9, report };
	evidence.collateral = &(ProtobufCBinaryData){ 2, report };
	evidence.n_collateral = 1;
	return kbs_write_attestation(&binding, &evidence,
	                             platform == ATTEST__PLATFORM__PLATFORM_NITRO ? NULL : "a = 1",
	                             NULL);
}

static inline char *keys_sample_jwe(void)
{
	json_auto_t *jwe =
		jwe_encrypt(keys_sample_key(), KEYS_SAMPLE_SECRET, strlen(KEYS_SAMPLE_SECRET));

	return member_canonical(jwe);
}

/* What can be read can be written, and then reads as the same. Returns whether it could be read. */
static inline bool keys_check_attestation(const char *text, size_t size, Attest__Platform platform)
{
	_cleanup_(kbs_attestation_free) struct kbs_attestation said = {}, again = {};
	_cleanup_free_ char *written = NULL;
	uint8_t digest[SHA384_DIGEST_LENGTH];
	struct kbs_binding binding;

	if (kbs_read_attestation(text, size, platform, &said, NULL) < 0)
		return false;
	binding = (struct kbs_binding){ said.nonce, said.key, said.additional };
	free(kbs_bind(&binding, digest));
	free(kbs_write_gpu_request(&said, digest));
	written = kbs_write_attestation(&binding, said.evidence, said.init_data, NULL);
	if (!written ||
	    kbs_read_attestation(written, strlen(written), platform, &again, NULL) < 0 ||
	    EVP_PKEY_eq(said.key, again.key) != 1 || strcmp(said.nonce, again.nonce) != 0 ||
	    strcmp(said.additional, again.additional) != 0 ||
	    said.evidence->report.len != again.evidence->report.len)
		abort();
	return true;
}

/* Nothing decrypts to another secret. Returns whether it decrypted. */
static inline bool keys_check_jwe(const char *text, size_t size)
{
	json_auto_t *jwe = member_parse_object(text, size, NULL);
	_cleanup_(guarded_free) struct guarded secret = {};
	bool opened = jwe_decrypt(keys_sample_key(), jwe, &secret, NULL) == 0;

	if (opened ? strcmp(secret.data, KEYS_SAMPLE_SECRET) != 0 : secret.data != NULL)
		abort();
	return opened;
}

static inline void keys_check_bytes(const uint8_t *data, size_t size)
{
	Attest__Evidence *evidence = key_evidence_new(ATTEST__PLATFORM__PLATFORM_SNP);
	_cleanup_free_ char *text = xstrndup((const char *)data, size);
	_cleanup_buffer_ struct buffer bytes = {}, again = {};
	Attest__Platform platform;

	tsm_read_certificates(data, size, evidence, NULL);
	nsm_read_response(data, size, evidence, NULL);
	if (evidence->n_collateral > KEY_COLLATERAL_MAX || evidence->report.len > size)
		abort();
	attest__evidence__free_unpacked(evidence, NULL);
	kbs_read_request((const char *)data, size, &platform, NULL);
	free(kbs_write_additional((const char *)data, size, NULL));
	key_address_parse(text, &(struct key_address){}, NULL);
	if (kbs_check_resource_name(text, NULL) == 0 &&
	    (strstr(text, "/.") || strpbrk(text, " ?%\r\n")))
		abort();
	if (!base64url_decode(&bytes, (const char *)data, size))
		return;
	base64url_encode(&again, bytes.data, bytes.size);
	if (again.size != size || memcmp(again.data, data, size) != 0)
		abort();
}
