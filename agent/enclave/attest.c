/* SPDX-License-Identifier: Apache-2.0 */
/* Whether the enclave is the one that the operator means, before the sandbox trusts its CA. */
#include "agent/attest/judging.h"
#include "agent/broker/broker.h"
#include "agent/enclave/link.h"
#include "agent/enclave/protocol.h"
#include "agent/sandbox/supervisor.h"
#include "attestation/judge.h"
#include "attestation/record.h"
#include "base/alloc.h"
#include "base/clock.h"
#include "base/message.h"
#include "base/text.h"

#define RULE "broker.secrets"

/* `question` is NULL if there was no evidence. */
static int conclude(struct supervisor *supervisor, const Attest__Case *question,
                    const Attest__Verdict *verdict, struct error *err)
{
	_cleanup_message_ Corpoclaw__Attestation *record = attestation_record(
		question, verdict, (struct attestation_use){ .purpose = ATTESTATION_KEY_BROKER });
	_cleanup_free_ char *mechanism = xasprintf("enclave+%s", record->platform),
			    *detail = text_escaped(verdict->detail);
	Corpoclaw__Event event = record_event(&supervisor->info);
	const char *limitation = NULL;

	event.type_case = CORPOCLAW__EVENT__TYPE_ATTESTATION;
	event.attestation = record;
	supervisor_log(supervisor, &event);
	if (!verdict->accepted)
		return error_set(err, EACCES, "the enclave at %s fails attestation (%s): %s",
		                 supervisor->broker->enclave->address, verdict->failed, detail);
	if (verdict->test_root)
		limitation = "its evidence ends at a test root, so no vendor vouches for it";
	else if (verdict->debug)
		limitation = "it runs in debug mode, so its host may read it";
	supervisor_add_asked_mechanism(supervisor, RULE, mechanism, limitation);
	return 0;
}

static int refuse_without_evidence(struct supervisor *supervisor, const char *why,
                                   struct error *err)
{
	_cleanup_free_ char *detail = xasprintf("it gives no evidence: %s", why);
	Attest__Verdict verdict = ATTEST__VERDICT__INIT;

	verdict.failed = "malformed";
	verdict.detail = detail;
	return conclude(supervisor, NULL, &verdict, err);
}

int enclave_attest(struct supervisor *supervisor, struct error *err)
{
	uint8_t random[ENCLAVE_CHALLENGE_SIZE], nonce[ENCLAVE_NONCE_SIZE];
	const ProtobufCBinaryData challenge = { sizeof(random), random };
	_cleanup_message_ Attest__Evidence *evidence = NULL;
	_cleanup_message_ Attest__Verdict *verdict = NULL;
	_cleanup_message_ Broker__Reply *reply = NULL;
	_cleanup_buffer_ struct buffer input = {};
	Attest__Case question = ATTEST__CASE__INIT;
	int r;

	question.reference = supervisor->broker->enclave->reference;
	if (!question.reference) {
		supervisor_add_mechanism(supervisor, RULE, "enclave",
		                         "unattested: without 'enclave.reference', nothing shows "
		                         "that it runs out of this host's reach");
		return 0;
	}
	arc4random_buf(random, sizeof(random));
	r = enclave_challenge(supervisor, challenge, &reply, err);
	if (r < 0)
		return r == -EKEYREJECTED ? refuse_without_evidence(supervisor, err->message, err)
		                          : r;
	evidence =
		message_unpack(&attest__evidence__descriptor, reply->value.data, reply->value.len);
	if (!evidence)
		return refuse_without_evidence(supervisor, "its attester printed something else",
		                               err);
	enclave_make_nonce(challenge, supervisor->extras.authority ?: "", &input, nonce);
	question.version = ATTESTATION_CASE_VERSION;
	question.evidence = evidence;
	question.nonce = (ProtobufCBinaryData){ sizeof(nonce), nonce };
	question.nonce_input = (ProtobufCBinaryData){ input.size, (uint8_t *)input.data };
	question.time = (int64_t)(clock_ns(CLOCK_REALTIME) / NS_PER_SECOND);
	return judging_judge(&question, &verdict, err)
	               ?: conclude(supervisor, &question, verdict, err);
}
