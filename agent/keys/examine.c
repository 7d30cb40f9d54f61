/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/keys/examine.h"

#include "attestation/judge.h"
#include "attestation/record.h"
#include "base/alloc.h"
#include "base/message.h"
#include "base/text.h"
#include "keys/protocol.h"

/* Genuine evidence is public, anyone can pad it with collateral, and the log has only so much room.
 */
#define STRANGERS_CASE_MAX (32U << 10)

Corpoclaw__Attestation *key_refusal(const char *resource, const char *reason, const char *detail)
{
	Attest__Verdict verdict = ATTEST__VERDICT__INIT;

	verdict.failed = (char *)reason;
	verdict.detail = (char *)detail;
	return attestation_record(
		NULL, &verdict,
		(struct attestation_use){ ATTESTATION_KEY_RELEASE, resource, NULL });
}

/*
 * The launch has the document's digest, cut or padded to fit. The document names the algorithm, but
 * a match by any of the three binds it as well, and that takes no parser of TOML.
 */
static void pin_init_data(Attest__Reference *reference, const char *body, bool is_snp)
{
	static const char *const algorithms[] = { "SHA256", "SHA384", "SHA512" };
	Attest__Measurement *pin = xcalloc(1, sizeof(*pin));

	attest__measurement__init(pin);
	pin->name = xstrdup(is_snp ? "host_data" : "mrconfigid");
	pin->n_values = ARRAY_SIZE(algorithms);
	pin->values = xcalloc(pin->n_values, sizeof(*pin->values));
	for (size_t i = 0; i < pin->n_values; i++) {
		pin->values[i] =
			(ProtobufCBinaryData){ is_snp ? 32 : 48, xcalloc(1, EVP_MAX_MD_SIZE) };
		if (!EVP_Q_digest(NULL, algorithms[i], NULL, body, strlen(body),
		                  pin->values[i].data, NULL))
			abort();
	}
	reference->measurements = (Attest__Measurement **)xreallocarray(
		(void *)reference->measurements, reference->n_measurements + 1,
		sizeof(*reference->measurements));
	reference->measurements[reference->n_measurements++] = pin;
}

/* Whatever else it has failed first. A verdict has claims only if a trusted root vouches for them.
 */
static bool binds(const Attest__Verdict *verdict, const uint8_t nonce[SHA384_DIGEST_LENGTH])
{
	char hex[2 * SHA384_DIGEST_LENGTH + 1];

	text_hex(hex, nonce, SHA384_DIGEST_LENGTH);
	for (size_t i = 0; i < verdict->n_claims; i++)
		if (!strcmp(verdict->claims[i]->name, "nonce"))
			return text_starts_with(verdict->claims[i]->value, hex);
	return false;
}

static void judge(const struct key_examination *examination, const struct kbs_attestation *said,
                  const struct key_resource *resource, Keys__Finding *finding)
{
	_cleanup_message_ Attest__Reference *reference = message_copy(&resource->reference->base);
	struct kbs_binding binding = { examination->challenge->nonce, said->key, NULL };
	uint8_t nonce[SHA384_DIGEST_LENGTH], gpu_nonce[SHA384_DIGEST_LENGTH];
	_cleanup_free_ char *recipient = jwk_thumbprint(said->key), *bound = NULL;
	_cleanup_message_ Attest__Verdict *verdict = NULL;
	Attest__Case question = ATTEST__CASE__INIT;
	bool lacks_only_gpus;

	free(kbs_bind(&binding, gpu_nonce));
	binding.additional = said->additional;
	bound = kbs_bind(&binding, nonce);
	if (said->init_data)
		pin_init_data(reference, said->init_data,
		              said->evidence->platform == ATTEST__PLATFORM__PLATFORM_SNP);
	question.version = ATTESTATION_CASE_VERSION;
	question.evidence = said->evidence;
	question.reference = reference;
	question.nonce = (ProtobufCBinaryData){ sizeof(nonce), nonce };
	question.nonce_input = message_bytes(bound);
	question.gpu_nonce = (ProtobufCBinaryData){ KBS_GPU_NONCE_SIZE, gpu_nonce };
	question.time = examination->time;
	verdict = attestation_judge(&question);

	finding->is_fresh = binds(verdict, nonce);
	message_free(finding->record);
	finding->record = attestation_record(
		&question, verdict,
		(struct attestation_use){ ATTESTATION_KEY_RELEASE,
	                                  examination->resource ? resource->name : NULL,
	                                  recipient });
	/* The GPUs are checked last, so only the guest that is pinned gets as far as them. */
	lacks_only_gpus = !strcmp(verdict->failed, "gpu");
	if (!verdict->accepted && !lacks_only_gpus &&
	    attest__case__get_packed_size(&question) > STRANGERS_CASE_MAX)
		*finding->record->record = '\0';
	if (examination->resource && !said->evidence->gpu_token.len && lacks_only_gpus)
		finding->gpu_request = kbs_write_gpu_request(said, gpu_nonce);
}

static void judge_by_any(const struct key_examination *examination,
                         const struct kbs_attestation *said, Keys__Finding *finding)
{
	const struct key_config *config = examination->config;
	bool tried_vendors = false;

	for (size_t i = 0; i < config->resource_count; i++) {
		const Attest__Reference *reference = config->resources[i].reference;

		if (reference->platform != said->evidence->platform ||
		    (tried_vendors && !reference->n_test_roots))
			continue;
		tried_vendors = true;
		judge(examination, said, &config->resources[i], finding);
		if (*finding->record->root)
			return;
	}
	if (!finding->record)
		finding->record = key_refusal(NULL, "platform", "no resource is for this platform");
}

static void add_own_collateral(const struct key_config *config, Attest__Evidence *evidence)
{
	for (size_t i = 0; i < config->collateral_count; i++) {
		struct buffer copy = {};

		buffer_append(&copy, config->collateral[i].data, config->collateral[i].len);
		key_evidence_add_collateral(evidence, &copy);
	}
}

Keys__Finding *key_examine(const struct key_examination *examination)
{
	_cleanup_(kbs_attestation_free) struct kbs_attestation said = {};
	Keys__Finding *finding = xcalloc(1, sizeof(*finding));
	json_auto_t *jwk = NULL;
	struct error err;

	keys__finding__init(finding);
	if (kbs_read_attestation((char *)examination->attestation.data,
	                         examination->attestation.len, examination->challenge->platform,
	                         &said, &err) < 0) {
		finding->record = key_refusal(NULL, "malformed", err.message);
		return finding;
	}
	if (strcmp(said.nonce, examination->challenge->nonce) != 0) {
		finding->record = key_refusal(NULL, "nonce", "it answers another challenge");
		return finding;
	}
	add_own_collateral(examination->config, said.evidence);
	if (examination->gpu_token) {
		free(said.evidence->gpu_token.data);
		said.evidence->gpu_token = message_bytes(xstrdup(examination->gpu_token));
	}
	if (examination->resource)
		judge(examination, &said, examination->resource, finding);
	else
		judge_by_any(examination, &said, finding);
	jwk = jwk_write(said.key);
	finding->key = member_canonical(jwk);
	return finding;
}
