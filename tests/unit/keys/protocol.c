/* SPDX-License-Identifier: Apache-2.0 */
#include <criterion/criterion.h>
#include <openssl/rsa.h>

#include "attestation/snp_json.h"
#include "tests/fuzz/keys_invariants.h"
#include "tests/unit/timeout.h"

TestSuite(kbs, .timeout = TEST_TIMEOUT_S);

Test(kbs, changed_messages_keep_the_invariants)
{
	unsigned int seed = 1;

	for (int kind = 0; kind <= ATTEST__PLATFORM__PLATFORM_NITRO; kind++) {
		_cleanup_free_ char *text =
			kind ? keys_sample_attestation(kind) : keys_sample_jwe();
		size_t size = strlen(text);

		cr_assert(kind ? keys_check_attestation(text, size, kind)
		               : keys_check_jwe(text, size));
		for (int round = 0; round < 100; round++) {
			char *at = text + rand_r(&seed) % size, was = *at;

			*at = "0aA_-\"[{,.\\"[rand_r(&seed) % 11];
			keys_check_bytes((uint8_t *)at, MIN(strlen(at), (size_t)round));
			if (kind)
				keys_check_attestation(text, size, kind);
			else
				cr_assert_eq(keys_check_jwe(text, size), *at == was, "%s", text);
			*at = was;
		}
	}
}

Test(kbs, the_binding_is_canonical_json)
{
	/* The key of RFC 7517, appendix A.1. */
	static const char point[] = "\"x\":\"MKBCTNIcKUSDii11ySs3526iDZ8AiTo7Tu6KPAqv7D4\","
				    "\"y\":\"4Etl6SRW2YiLUrN5vfvVHuhp7x8PxltmWWlbbM4IFyM\"";
	_cleanup_free_ char *text =
		xasprintf("{%s,\"use\":\"enc\",\"kty\":\"EC\",\"crv\":\"P-256\"}", point);
	_cleanup_free_ char *expected = xasprintf(
		"{\"additional-evidence\":\"{\\\"é\\\":\\n1}\",\"nonce\":\"a/+=\",\"tee-pubkey\":"
		"{\"alg\":\"ECDH-ES+A256KW\",\"crv\":\"P-256\",\"kty\":\"EC\",%s}}",
		point);
	json_auto_t *jwk = member_parse_object(text, strlen(text), NULL);
	struct kbs_binding binding = { "a/+=", jwk_read(jwk, NULL), "{\"é\":\n1}" };
	uint8_t digest[SHA384_DIGEST_LENGTH];
	_cleanup_free_ char *bound = kbs_bind(&binding, digest);

	cr_assert_str_eq(bound, expected);
	EVP_PKEY_free(binding.key);
	json_object_set(jwk, "y", json_object_get(jwk, "x"));
	cr_assert_null(jwk_read(jwk, NULL), "a point off the curve");
}

static bool reads_rsa(size_t modulus_size, const char *exponent)
{
	uint8_t modulus[1024];
	json_auto_t *jwk = NULL;
	EVP_PKEY *key;

	memset(modulus, 0xc3, sizeof(modulus));
	jwk = json_pack("{ss so ss}", "kty", "RSA", "n", member_of_base64url(modulus, modulus_size),
	                "e", exponent);
	key = jwk_read(jwk, NULL);
	EVP_PKEY_free(key);
	return key != NULL;
}

Test(kbs, weak_and_huge_rsa_keys_are_refused)
{
	cr_assert(reads_rsa(256, "AQAB") && reads_rsa(512, "AQAB"));
	cr_assert_not(reads_rsa(255, "AQAB") || reads_rsa(513, "AQAB"));
	cr_assert_not(reads_rsa(256, "AQ") || reads_rsa(256, "Aw") || reads_rsa(256, "AAEAAQ"));
}

Test(kbs, a_secret_opens_with_each_kind_of_key_and_with_no_other)
{
	EVP_PKEY *keys[] = { EVP_EC_gen("P-256"), EVP_EC_gen("P-384"), EVP_EC_gen("P-521"),
		             EVP_RSA_gen(2048) };

	for (size_t i = 0; i < ARRAY_SIZE(keys); i++) {
		json_auto_t *jwe = jwe_encrypt(keys[i], "a\0b", 3);
		_cleanup_(guarded_free) struct guarded secret = {};

		cr_assert_lt(jwe_decrypt(keys_sample_key(), jwe, &secret, NULL), 0);
		cr_assert_eq(jwe_decrypt(keys[i], jwe, &secret, NULL), 0);
		cr_assert(secret.size == 3 && !memcmp(secret.data, "a\0b", 3));
		EVP_PKEY_free(keys[i]);
	}
}

Test(kbs, every_version_of_an_snp_report_survives_its_json)
{
	static const struct {
		uint8_t version, family, tcb[8];
	} kinds[] = { { 2, 0, { 1, 2, 0, 0, 0, 0, 3, 4 } },
		      { 3, 0x19, { 1, 2, 0, 0, 0, 0, 3, 4 } },
		      { 5, 0x1a, { 1, 2, 3, 4, 0, 0, 0, 5 } } };
	unsigned int seed = 1;

	for (size_t i = 0; i < ARRAY_SIZE(kinds); i++) {
		uint8_t report[SNP_REPORT_SIZE] = { kinds[i].version }, again[SNP_REPORT_SIZE];
		json_auto_t *fields = NULL;

		for (size_t at = SNP_REPORT_DATA; at < SNP_REPORTED_TCB; at++)
			report[at] = rand_r(&seed);
		memset(report + SNP_CHIP_ID, 7, 64);
		memset(report + SNP_SIGNATURE_R, 9, 2 * (size_t)SNP_SCALAR_SIZE);
		memcpy(report + SNP_LAUNCH_TCB, kinds[i].tcb, 8);
		report[SNP_CPUID] = kinds[i].family;
		report[SNP_CURRENT_MITIGATIONS] = kinds[i].version == 5;
		fields = snp_json_write(report);
		cr_assert_null(snp_json_read(fields, again));
		cr_assert_arr_eq(report, again, sizeof(report));
	}
}

Test(kbs, addresses_and_names)
{
	static const char *const good[] = { "0.0.0.0:1", "[::1]:65535", "vsock:5", "vsock:3:5",
		                            "unix:/a" };
	static const char *const bad[] = { "",
		                           ":1",
		                           "[:1",
		                           "a:1",
		                           "::1:1",
		                           "1.1.1.1:65536",
		                           "1.1.1.1:0",
		                           "vsock:",
		                           "vsock:1:2:3",
		                           "vsock:4294967296",
		                           "unix:a" };
	static const char *const bad_names[] = { "",     "a/b",     "a/b/",   "/a/b/c",
		                                 "a//c", "a/b/c/d", "a/../c", "a/b/c d" };
	struct key_address address;

	for (size_t i = 0; i < ARRAY_SIZE(good); i++)
		cr_assert_eq(key_address_parse(good[i], &address, NULL), 0, "%s", good[i]);
	for (size_t i = 0; i < ARRAY_SIZE(bad); i++)
		cr_assert_lt(key_address_parse(bad[i], &address, NULL), 0, "%s", bad[i]);
	cr_assert_eq(kbs_check_resource_name("default/Key_1/v-1.0", NULL), 0);
	for (size_t i = 0; i < ARRAY_SIZE(bad_names); i++)
		cr_assert_lt(kbs_check_resource_name(bad_names[i], NULL), 0, "%s", bad_names[i]);
}
