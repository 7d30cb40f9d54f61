/* SPDX-License-Identifier: Apache-2.0 */
/* A verdict as the log keeps it: with the whole case, so that a reader can reach it again. */
#pragma once

#include <stdbool.h>

#include "schemas/attestation.pb-c.h"
#include "schemas/event.pb-c.h"

#define ATTESTATION_LAUNCH "launch"
#define ATTESTATION_KEY_RELEASE "key_release"
#define ATTESTATION_KEY_BROKER "key_broker"

/* `purpose` is one of those three. The other two may be NULL. */
struct attestation_use {
	const char *purpose;
	const char *resource;
	const char *recipient;
};

/*
 * The result owns all that it points to: free it with corpoclaw__attestation__free_unpacked().
 * `question` is NULL for a refusal before there was any evidence to judge.
 */
Corpoclaw__Attestation *attestation_record(const Attest__Case *question,
                                           const Attest__Verdict *verdict,
                                           struct attestation_use use);
/* NULL if it holds none. */
Attest__Case *attestation_recorded_case(const Corpoclaw__Attestation *record);
/* Whether the record says of the machine just what this verdict on its case does. */
bool attestation_record_agrees(const Corpoclaw__Attestation *record, const Attest__Case *question,
                               const Attest__Verdict *verdict);
