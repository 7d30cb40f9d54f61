/* SPDX-License-Identifier: Apache-2.0 */
#include "attestation/judge.h"

#include <openssl/err.h>
#include <openssl/sha.h>

#include "attestation/hearing.h"
#include "attestation/platform.h"
#include "base/alloc.h"
#include "base/text.h"

#define TIME_MAX INT64_C(253402300799) /* the end of the year 9999 */

static bool admit(struct hearing *hearing)
{
	const Attest__Case *question = hearing->question;
	const Attest__Evidence *evidence = question->evidence;
	Attest__Platform expected = hearing->reference->platform;
	size_t collateral = 0;

	if (question->version != ATTESTATION_CASE_VERSION)
		return REFUSE(hearing, "malformed", "the case has version %u, and only %d is known",
		              question->version, ATTESTATION_CASE_VERSION);
	if (!evidence || !evidence->report.len)
		return REFUSE(hearing, "malformed", "the evidence is empty");
	if (question->time < 0 || question->time > TIME_MAX)
		return REFUSE(hearing, "malformed", "the time is out of range");
	if (evidence->n_collateral > ATTESTATION_COLLATERAL_MAX)
		return REFUSE(hearing, "malformed", "the limit is %d pieces of collateral",
		              ATTESTATION_COLLATERAL_MAX);
	for (size_t i = 0; i < evidence->n_collateral; i++)
		collateral += evidence->collateral[i].len;
	if (MAX(evidence->report.len, evidence->gpu_token.len) > ATTESTATION_PART_MAX ||
	    collateral > ATTESTATION_COLLATERAL_SIZE_MAX)
		return REFUSE(
			hearing, "malformed",
			"the limit is %u KiB for a report or a token, and %u MiB of collateral",
			ATTESTATION_PART_MAX >> 10, ATTESTATION_COLLATERAL_SIZE_MAX >> 20);
	if (expected && expected != evidence->platform)
		return REFUSE(hearing, "platform",
		              "the reference is for %s, and the evidence is of %s",
		              attestation_platform_name(expected),
		              attestation_platform_name(evidence->platform));
	for (size_t i = 0; i < evidence->n_collateral; i++)
		if (!collateral_read(hearing, evidence->collateral[i].data,
		                     evidence->collateral[i].len))
			return false;
	return true;
}

static bool examine(struct hearing *hearing)
{
	const Attest__Evidence *evidence = hearing->question->evidence;

	switch (evidence->platform) {
	case ATTEST__PLATFORM__PLATFORM_SNP:
		return snp_examine(hearing, evidence->report.data, evidence->report.len);
	case ATTEST__PLATFORM__PLATFORM_TDX:
		return tdx_examine(hearing, evidence->report.data, evidence->report.len);
	case ATTEST__PLATFORM__PLATFORM_NITRO:
		return nitro_examine(hearing, evidence->report.data, evidence->report.len);
	default:
		return REFUSE(hearing, "platform", "the evidence is of no known platform");
	}
}

static void check_nonce(struct hearing *hearing)
{
	const ProtobufCBinaryData *nonce = &hearing->question->nonce;
	const ProtobufCBinaryData *input = &hearing->question->nonce_input;
	uint8_t digest[SHA384_DIGEST_LENGTH];

	if (input->len &&
	    (nonce->len != sizeof(digest) || !SHA384(input->data, input->len, digest) ||
	     memcmp(digest, nonce->data, sizeof(digest)) != 0))
		hearing_refuse(hearing, "nonce",
		               "the nonce is not the SHA-384 of what it should bind");
	else if (!nonce->len)
		hearing_unchecked(hearing, "Without a nonce, the evidence may be old or replayed.");
	else if (nonce->len > hearing->data_size ||
	         memcmp(nonce->data, hearing->data, nonce->len) != 0 ||
	         !all_zero(hearing->data + nonce->len, hearing->data_size - nonce->len))
		hearing_refuse(hearing, "nonce", "the evidence was made for another nonce");
}

static const struct finding *find(const struct hearing *hearing, const char *name, bool is_level)
{
	for (size_t i = 0; i < hearing->finding_count; i++)
		if (is_level == !hearing->findings[i].size &&
		    !strcmp(hearing->findings[i].name, name))
			return &hearing->findings[i];
	return NULL;
}

static void check_tcb(struct hearing *hearing)
{
	const Attest__Reference *reference = hearing->reference;

	for (size_t i = 0; i < reference->n_tcb; i++) {
		const Attest__TcbFloor *floor = reference->tcb[i];
		const struct finding *found = find(hearing, floor->name, true);

		if (!found)
			hearing_refuse(hearing, "tcb", "the evidence has no version of '%s'",
			               floor->name);
		else if (found->level < floor->least)
			hearing_refuse(hearing, "tcb",
			               "'%s' has version %u, and the lowest accepted is %u",
			               floor->name, found->level, floor->least);
	}
	if (!reference->n_tcb &&
	    hearing->question->evidence->platform == ATTEST__PLATFORM__PLATFORM_SNP)
		hearing_unchecked(hearing,
		                  "Without a lowest TCB, firmware with known flaws would pass.");
	if (reference->require_collateral && hearing->missing)
		hearing_refuse(hearing, "tcb",
		               "the reference requires collateral, and %s is missing",
		               hearing->missing);
}

static char *hex_of(const struct finding *finding)
{
	char *hex = xcalloc(2 * finding->size + 1, 1);

	text_hex(hex, finding->bytes, finding->size);
	return hex;
}

static void check_measurement(struct hearing *hearing, const Attest__Measurement *wanted)
{
	const struct finding *found = find(hearing, wanted->name, false);
	_cleanup_free_ char *hex = NULL;

	if (!found)
		return hearing_refuse(hearing, "measurement", "the evidence has no '%s'",
		                      wanted->name);
	for (size_t i = 0; i < wanted->n_values; i++)
		if (wanted->values[i].len == found->size &&
		    !memcmp(wanted->values[i].data, found->bytes, found->size))
			return;
	hex = hex_of(found);
	hearing_refuse(hearing, "measurement", "'%s' is %s, which the reference does not list",
	               wanted->name, hex);
}

static void check_measurements(struct hearing *hearing)
{
	const struct finding *launch = find(hearing, hearing->launch, false);
	bool pinned = false;

	if (launch)
		hearing->verdict->measurement = hex_of(launch);
	for (size_t i = 0; i < hearing->reference->n_measurements; i++) {
		check_measurement(hearing, hearing->reference->measurements[i]);
		pinned |= !strcmp(hearing->reference->measurements[i]->name, hearing->launch);
	}
	if (!pinned)
		hearing_unchecked(
			hearing,
			"Without a reference value for '%s', the guest may be any software.",
			hearing->launch);
}

/* Every check runs, so that a refusal too shows all that the evidence says. */
static void weigh(struct hearing *hearing)
{
	const ProtobufCBinaryData *token = &hearing->question->evidence->gpu_token;

	hearing_claim_hex(hearing, "nonce", hearing->data, hearing->data_size);
	check_nonce(hearing);
	hearing->verdict->debug = hearing->exposure != NULL;
	if (hearing->exposure && !hearing->reference->allow_debug)
		hearing_refuse(hearing, "debug", "%s, so the host can read its memory",
		               hearing->exposure);
	check_tcb(hearing);
	check_measurements(hearing);
	if (hearing->reference->gpu)
		gpu_examine(hearing, token->data, token->len);
	else if (token->len)
		hearing_unchecked(hearing, "Without terms for a GPU, its token was not looked at.");
}

/* What is not genuine has said nothing. */
static Attest__Verdict *bare_refusal(Attest__Verdict *full)
{
	Attest__Verdict *bare = xcalloc(1, sizeof(*bare));

	attest__verdict__init(bare);
	bare->failed = xstrdup(full->failed);
	bare->detail = xstrdup(full->detail);
	attest__verdict__free_unpacked(full, NULL);
	return bare;
}

Attest__Verdict *attestation_judge(const Attest__Case *question)
{
	static const Attest__Reference no_terms = ATTEST__REFERENCE__INIT;
	Attest__Verdict *verdict = xcalloc(1, sizeof(*verdict));
	struct hearing hearing = {
		.question = question,
		.reference = question->reference ?: &no_terms,
		.verdict = verdict,
		.certificates = sk_X509_new_null(),
		.crls = sk_X509_CRL_new_null(),
		.statements = json_array(),
	};
	bool examined;

	attest__verdict__init(verdict);
	examined = admit(&hearing) && examine(&hearing);
	if (hearing.genuine)
		weigh(&hearing);
	else
		verdict = bare_refusal(verdict);
	verdict->accepted = examined && hearing.genuine && !*verdict->failed;

	sk_X509_pop_free(hearing.certificates, X509_free);
	sk_X509_CRL_pop_free(hearing.crls, X509_CRL_free);
	json_decref(hearing.statements);
	free(hearing.findings);
	free(hearing.missing);
	ERR_clear_error();
	return verdict;
}
