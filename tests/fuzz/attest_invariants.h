/* SPDX-License-Identifier: Apache-2.0 */
/* What holds of any case and of any reference file. */
#pragma once

#include <string.h>

#include "attestation/judge.h"
#include "policy-compiler/reference.h"

static inline bool attest_text_is_plain(const char *text)
{
	while ((unsigned char)*text >= ' ' && *text != 0x7f)
		text++;
	return !*text;
}

static inline bool attest_verdict_holds_up(const Attest__Case *question, bool *accepted)
{
	Attest__Verdict *verdict = attestation_judge(question);
	bool sound = verdict->accepted == !*verdict->failed &&
	             verdict->accepted == !*verdict->detail &&
	             attest_text_is_plain(verdict->detail) && attest_text_is_plain(verdict->root) &&
	             (!verdict->accepted || *verdict->measurement) &&
	             (*verdict->measurement || !verdict->n_claims);

	for (size_t i = 0; i < verdict->n_claims; i++)
		sound &= attest_text_is_plain(verdict->claims[i]->value);
	for (size_t i = 0; i < verdict->n_gpus; i++)
		sound &= attest_text_is_plain(verdict->gpus[i]);
	if (verdict->accepted && verdict->debug)
		sound &= question->reference && question->reference->allow_debug;
	if (verdict->test_root)
		sound &= question->reference && question->reference->n_test_roots;
	*accepted = verdict->accepted;
	attest__verdict__free_unpacked(verdict, NULL);
	return sound;
}

static inline bool attest_reference_holds_up(const void *data, size_t size)
{
	_cleanup_buffer_ struct buffer text = {};
	Attest__Reference *reference = NULL;
	struct error err = {};
	bool sound;

	buffer_append(&text, data, size);
	if (reference_parse("r.yaml", &text, &reference, &err) < 0)
		return !strncmp(err.message, "r.yaml", 6);
	sound = reference->platform != ATTEST__PLATFORM__PLATFORM_UNSPECIFIED;
	for (size_t i = 0; i < reference->n_measurements; i++)
		sound &= reference->measurements[i]->n_values &&
		         (!i || strcmp(reference->measurements[i - 1]->name,
		                       reference->measurements[i]->name) < 0);
	attest__reference__free_unpacked(reference, NULL);
	return sound;
}
