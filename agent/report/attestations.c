/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/report/attestations.h"

#include "agent/attest/judging.h"
#include "attestation/record.h"
#include "base/clock.h"
#include "base/message.h"
#include "evidence/decision.h"
#include "evidence/hash.h"

#define TEXTS_SHOWN_MAX 16
/* A case states its own time, at which an expired certificate would pass. */
#define CASE_AGE_MAX_S 3600

static json_t *list_texts(char *const *texts, size_t count)
{
	json_t *items = json_array();

	for (size_t i = 0; i < MIN(count, TEXTS_SHOWN_MAX); i++)
		json_array_append_new(items, fact_text(texts[i]));
	return items;
}

/* No key of NVIDIA's is built in, so whoever wrote the record chose these. */
static json_t *list_gpu_signers(const Attest__Reference *reference)
{
	const Attest__GpuReference *gpu = reference ? reference->gpu : NULL;
	json_t *items = json_array();
	struct hash digest;

	for (size_t i = 0; gpu && i < gpu->n_signers; i++)
		if (hash_load(&digest, gpu->signers[i].data, gpu->signers[i].len))
			json_array_append_new(items, json_string(hash_hex(&digest).text));
	return items;
}

static bool is_timely(const Attest__Case *question, const Corpoclaw__Event *event)
{
	int64_t logged = (int64_t)(event->time_ns / NS_PER_SECOND);

	return question->time >= logged - CASE_AGE_MAX_S &&
	       question->time <= logged + CASE_AGE_MAX_S;
}

/* Why good evidence still does not show that the host was shut out, or "". */
static const char *find_weakness(const Attest__Case *question, const Attest__Verdict *verdict)
{
	if (verdict->test_root)
		return "its evidence is signed under a test root, for which no vendor vouches";
	if (verdict->debug)
		return "its evidence says that the host may debug it";
	if (!question->nonce.len)
		return "its evidence answers no challenge, and could be an old one";
	return "";
}

static void judge_again(json_t *facts, const Corpoclaw__Event *event)
{
	_cleanup_message_ Attest__Case *question = attestation_recorded_case(event->attestation);
	_cleanup_message_ Attest__Verdict *verdict = NULL;
	struct error err = { "the record holds no evidence" };
	const char *weakness;

	if (!question || judging_judge(question, &verdict, &err) < 0 ||
	    !attestation_record_agrees(event->attestation, question, verdict) ||
	    !is_timely(question, event)) {
		fact_set(facts, "check", json_string("contradicted"));
		fact_set(facts, "weakness",
		         json_string("its evidence does not bear out the recorded verdict"));
		fact_set(facts, "detail", fact_text(verdict ? verdict->detail : err.message));
		return;
	}
	weakness = find_weakness(question, verdict);
	fact_set(facts, "check", json_string("confirmed"));
	fact_set(facts, "weakness", json_string(weakness));
	fact_set(facts, "shields", json_boolean(!*weakness));
	fact_set(facts, "root", fact_text(verdict->root));
	fact_set(facts, "gpus", list_texts(verdict->gpus, verdict->n_gpus));
	fact_set(facts, "gpu_signers", list_gpu_signers(question->reference));
	fact_set(facts, "unchecked", list_texts(verdict->unchecked, verdict->n_unchecked));
}

static json_t *describe(const struct log_record *record, const Corpoclaw__Event *event)
{
	const Corpoclaw__Attestation *said = event->attestation;
	const Corpoclaw__Decision *decision = event_decision(event);
	json_t *facts =
		fact_stamp(json_pack("{sb ss}", "shields", false, "check", "none"), record, event);

	fact_set(facts, "verdict", fact_verdict(decision));
	fact_set(facts, "reason", fact_text(decision->reason));
	fact_set(facts, "detail", fact_text(decision->rule));
	fact_set(facts, "purpose", fact_text(said->purpose));
	fact_set(facts, "platform", fact_text(said->platform));
	fact_set(facts, "resource", fact_text(said->resource));
	fact_set(facts, "recipient", fact_text(said->recipient));
	fact_set(facts, "measurement", fact_text(said->measurement));
	fact_set(facts, "test_root", json_boolean(said->test_root));
	fact_set(facts, "debug", json_boolean(said->debug));
	return facts;
}

json_t *attestations_add(struct attestations *attestations, const struct log_record *record,
                         const Corpoclaw__Event *event)
{
	bool accepted = event_decision(event)->verdict == CORPOCLAW__VERDICT__VERDICT_ALLOW;
	uint64_t earlier = attestations->counts[accepted]++;
	json_t *facts = describe(record, event);
	bool contradicted;

	if (accepted && earlier < ATTESTATIONS_JUDGED_MAX)
		judge_again(facts, event);
	else
		fact_set(facts, "weakness",
		         json_string(accepted ? "its evidence was not judged again for this report"
		                              : "its evidence was refused"));
	contradicted = !strcmp(fact_text_at(facts, "check"), "contradicted");
	if (contradicted && !attestations->contradicted++)
		attestations->first_contradicted = record->fields.sequence;
	attestations->shown = attestations->shown ?: json_array();
	if (earlier < ATTESTATIONS_SHOWN_MAX || (contradicted && attestations->contradicted == 1))
		json_array_append(attestations->shown, facts);
	return facts;
}

void attestations_tell(const struct attestations *attestations, json_t *findings)
{
	uint64_t accepted = attestations->counts[true];
	json_t *list = fact_list(json_incref(attestations->shown) ?: json_array(),
	                         accepted + attestations->counts[false], ATTESTATIONS_SHOWN_MAX);

	fact_add(list, "not_judged", accepted - MIN(accepted, ATTESTATIONS_JUDGED_MAX));
	fact_add(list, "contradicted", attestations->contradicted);
	fact_add(list, "first_contradicted", attestations->first_contradicted);
	fact_set(findings, "attestations", list);
}

void attestations_free(struct attestations *attestations)
{
	json_decref(attestations->shown);
}
