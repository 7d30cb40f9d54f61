/* SPDX-License-Identifier: Apache-2.0 */
#include "attestation/record.h"

#include "attestation/platform.h"
#include "base/alloc.h"
#include "base/message.h"
#include "evidence/base64.h"

static const char *platform_of(const Attest__Case *question)
{
	return question && question->evidence
	               ? attestation_platform_name(question->evidence->platform)
	               : "";
}

static char **copy_texts(char *const *texts, size_t count)
{
	char **copies = count ? xcalloc(count, sizeof(*copies)) : NULL;

	for (size_t i = 0; i < count; i++)
		copies[i] = xstrdup(texts[i]);
	return copies;
}

static char *encode_case(const Attest__Case *question)
{
	_cleanup_buffer_ struct buffer packed = {}, text = {};

	if (question) {
		message_pack(&question->base, &packed);
		base64_encode(&text, packed.data, packed.size);
	}
	return xstrdup(text.data ?: "");
}

static Corpoclaw__Decision *decision_of(const Attest__Verdict *verdict)
{
	Corpoclaw__Decision *decision = xcalloc(1, sizeof(*decision));

	corpoclaw__decision__init(decision);
	decision->verdict = verdict->accepted ? CORPOCLAW__VERDICT__VERDICT_ALLOW
	                                      : CORPOCLAW__VERDICT__VERDICT_DENY;
	decision->reason = xstrdup(verdict->accepted ? "attested" : verdict->failed);
	decision->rule = xstrdup(verdict->detail);
	return decision;
}

Corpoclaw__Attestation *attestation_record(const Attest__Case *question,
                                           const Attest__Verdict *verdict,
                                           struct attestation_use use)
{
	Corpoclaw__Attestation *record = xcalloc(1, sizeof(*record));

	corpoclaw__attestation__init(record);
	record->decision = decision_of(verdict);
	record->purpose = xstrdup(use.purpose);
	record->resource = xstrdup(use.resource ?: "");
	record->recipient = xstrdup(use.recipient ?: "");
	record->platform = xstrdup(platform_of(question));
	record->measurement = xstrdup(verdict->measurement);
	record->root = xstrdup(verdict->root);
	record->test_root = verdict->test_root;
	record->debug = verdict->debug;
	record->n_gpus = verdict->n_gpus;
	record->gpus = copy_texts(verdict->gpus, verdict->n_gpus);
	record->n_unchecked = verdict->n_unchecked;
	record->unchecked = copy_texts(verdict->unchecked, verdict->n_unchecked);
	record->record = encode_case(question);
	return record;
}

Attest__Case *attestation_recorded_case(const Corpoclaw__Attestation *record)
{
	_cleanup_buffer_ struct buffer packed = {};

	if (!*record->record || !base64_decode(&packed, record->record, strlen(record->record)))
		return NULL;
	return message_unpack(&attest__case__descriptor, packed.data, packed.size);
}

bool attestation_record_agrees(const Corpoclaw__Attestation *record, const Attest__Case *question,
                               const Attest__Verdict *verdict)
{
	bool allowed =
		record->decision && record->decision->verdict == CORPOCLAW__VERDICT__VERDICT_ALLOW;

	return allowed == verdict->accepted && !strcmp(record->platform, platform_of(question)) &&
	       !strcmp(record->measurement, verdict->measurement) &&
	       record->test_root == verdict->test_root && record->debug == verdict->debug &&
	       record->n_gpus == verdict->n_gpus;
}
