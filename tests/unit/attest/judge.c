/* SPDX-License-Identifier: Apache-2.0 */
/* What `attest verify` cannot put in a case, and random edits under the sanitizers. */
#include <criterion/criterion.h>

#include "base/fd.h"
#include "base/message.h"
#include "tests/fuzz/attest_invariants.h"

#define NONCE_INPUT "challenge"

static Attest__Case *made_case(const char *platform)
{
	_cleanup_buffer_ struct buffer command = {}, packed = {};
	Attest__Case *question;
	FILE *maker;

	buffer_printf(&command,
	              "/usr/bin/python3 -B '%s/tests/rig/evidence.py' --case %s " NONCE_INPUT,
	              SOURCE_DIR, platform);
	maker = popen(command.data, "r"); /* NOLINT(cert-env33-c) */
	cr_assert(maker && !fd_read_all(fileno(maker), 1u << 20, &packed) && !pclose(maker));
	question = attest__case__unpack(NULL, packed.size, (uint8_t *)packed.data);
	cr_assert(question);
	return question;
}

static void expect(const Attest__Case *question, const char *failed)
{
	_cleanup_message_ Attest__Verdict *verdict = attestation_judge(question);

	cr_assert_str_eq(verdict->failed, failed, "%s: %s", verdict->failed, verdict->detail);
	cr_assert_eq(verdict->accepted, !*failed);
}

static ProtobufCBinaryData bytes_of(const char *text)
{
	return (ProtobufCBinaryData){ strlen(text), (uint8_t *)text };
}

static void check_binding(const Attest__Case *made)
{
	Attest__Case question = *made;

	question.nonce_input = bytes_of(NONCE_INPUT);
	expect(&question, "");
	question.nonce_input = bytes_of("another");
	expect(&question, "nonce");
	question.nonce.len = 0;
	expect(&question, "nonce");

	question = *made;
	question.gpu_nonce = (ProtobufCBinaryData){ 32, made->nonce.data };
	expect(&question, "");
	question.gpu_nonce.data++;
	expect(&question, "gpu");

	question = *made;
	question.version++;
	expect(&question, "malformed");
	question = *made;
	question.reference = NULL;
	expect(&question, "chain");
	question.evidence = NULL;
	expect(&question, "malformed");
}

static void edit_at_random(const Attest__Case *question, unsigned int seed)
{
	Attest__Evidence *evidence = question->evidence;
	int refused = 0;

	for (int round = 0; round < 24; round++) {
		ProtobufCBinaryData *const parts[] = {
			&evidence->report, &evidence->report, &evidence->gpu_token,
			&evidence->collateral[(size_t)rand_r(&seed) % evidence->n_collateral]
		};
		ProtobufCBinaryData *part = parts[round % 4], whole = *part;
		size_t size = rand_r(&seed) % 4 ? whole.len : 1 + (size_t)rand_r(&seed) % whole.len;
		_cleanup_free_ uint8_t *copy = memcpy(malloc(size), whole.data, size);
		bool accepted;

		copy[(size_t)rand_r(&seed) % size] += (uint8_t)(1 + rand_r(&seed) % 255);
		*part = (ProtobufCBinaryData){ size, copy };
		cr_assert(attest_verdict_holds_up(question, &accepted), "round %d", round);
		*part = whole;
		refused += !accepted;
	}
	cr_assert_geq(refused, 16);
}

Test(attest, cases_bind_their_nonces_and_hold_up_under_random_edits)
{
	static const char *const platforms[] = { "snp", "tdx", "nitro" };

	for (unsigned int i = 0; i < ARRAY_SIZE(platforms); i++) {
		_cleanup_message_ Attest__Case *question = made_case(platforms[i]);

		check_binding(question);
		edit_at_random(question, i);
	}
}

static const char tidy[] =
	"platform: snp\nmeasurements: {policy: ['0000030000000000', 00000b0000000000],"
	" vmpl: '00'}\ntcb: {snp: 8, bootloader: 3}\ngpu: {count: 1, models: [A, B], signers: "
	"abababababababababababababababababababababababababababababababab}\n";

static void pack_reference(const char *yaml, struct buffer *out)
{
	_cleanup_message_ Attest__Reference *reference = NULL;
	_cleanup_buffer_ struct buffer text = {};
	struct error err;

	buffer_printf(&text, "%s", yaml);
	cr_assert_eq(reference_parse("r.yaml", &text, &reference, &err), 0, "%s", err.message);
	cr_assert_not(reference_pins_launch(reference));
	attest__reference__pack(reference,
	                        buffer_extend(out, attest__reference__get_packed_size(reference)));
}

Test(attest, equal_terms_pack_alike)
{
	_cleanup_buffer_ struct buffer first = {}, second = {};

	pack_reference(tidy, &first);
	pack_reference(
		"\xef\xbb\xbfversion: 1\r\n\r\ntcb: {bootloader: 3, snp: 8}\r\nplatform: SNP\r\n"
		"allow_debug: no\r\nmeasurements:\r\n  vmpl: [00, 00]\r\n"
		"  policy: [00000B0000000000, 0000030000000000]\r\ngpu: {models: [B, A, B], "
		"signers: "
		"[ABABABABABABABABABABABABABABABABABABABABABABABABABABABABABABABAB]}\r\n",
		&second);
	cr_assert(first.size == second.size && !memcmp(first.data, second.data, first.size));
}

Test(attest, references_hold_up_under_random_edits)
{
	static const char alphabet[] = "{}[],:'0a \n-";
	unsigned int seed = 9;

	for (int round = 0; round < 300; round++) {
		char text[sizeof(tidy)];

		memcpy(text, tidy, sizeof(tidy));
		for (int edits = 1 + round % 3; edits; edits--)
			text[(size_t)rand_r(&seed) % strlen(tidy)] =
				alphabet[(size_t)rand_r(&seed) % strlen(alphabet)];
		cr_assert(attest_reference_holds_up(text, strlen(text)), "%s", text);
	}
}
