/* SPDX-License-Identifier: Apache-2.0 */
/* What a record is about. The totals, the timeline and the mapping to controls all go by these. */
#pragma once

#include "agent/report/fact.h"
#include "evidence/decision.h"

#define TOPIC_EXAMPLES_MAX 20

/* The words are in the JSON, and in controls.json. */
#define TOPICS(X)                                      \
	X(RECORD, "records")                           \
	X(START, "starts")                             \
	X(WEAKER_START, "weaker_starts")               \
	X(AUDIT_START, "audit_starts")                 \
	X(LIVE_START, "live_starts")                   \
	X(REFUSED_START, "refused_starts")             \
	X(PROGRAM, "programs")                         \
	X(ALLOWED_CONNECTION, "allowed_connections")   \
	X(INBOUND_CONNECTION, "inbound_connections")   \
	X(DENIED_CONNECTION, "denied_connections")     \
	X(DENIED_LOOKUP, "denied_lookups")             \
	X(DENIED_FILE, "denied_files")                 \
	X(DENIED_PROGRAM, "denied_programs")           \
	X(BROKERED_REQUEST, "brokered_requests")       \
	X(TOOL_CALL, "tool_calls")                     \
	X(DENIED_REQUEST, "denied_requests")           \
	X(APPROVAL, "approvals")                       \
	X(DEAD_LETTER, "dead_letters")                 \
	X(CREDENTIAL, "credential_uses")               \
	X(DETECTION, "detections")                     \
	X(ATTESTATION, "attestations")                 \
	X(WEAK_ATTESTATION, "weak_attestations")       \
	X(REFUSED_ATTESTATION, "refused_attestations") \
	X(DEVICE, "device_changes")                    \
	X(ROUTINE_DENIAL, "routine_denials")           \
	X(LET_THROUGH, "let_through")                  \
	X(VIOLATION_KILL, "violation_kills")           \
	X(OPERATOR_KILL, "operator_kills")             \
	X(LIMIT_STOP, "limit_stops")                   \
	X(FAILED_STOP, "failed_stops")                 \
	X(POLICY_CHANGE, "policy_changes")             \
	X(WRITE_BACK, "write_backs")                   \
	X(HOLD, "holds")                               \
	X(QUARANTINE, "quarantines")                   \
	X(ADMIN, "admin_actions")                      \
	X(LOSS, "losses")                              \
	X(GUEST, "guest_records")                      \
	X(ERASED, "erased_records")                    \
	X(UNKNOWN, "unknown_records")

enum topic {
#define X(constant, word) TOPIC_##constant,
	TOPICS(X)
#undef X
	TOPIC_COUNT
};

#define TOPIC(constant) (UINT64_C(1) << TOPIC_##constant)
#define TOPICS_DENIED                                                           \
	(TOPIC(DENIED_CONNECTION) | TOPIC(DENIED_LOOKUP) | TOPIC(DENIED_FILE) | \
	 TOPIC(DENIED_PROGRAM) | TOPIC(DENIED_REQUEST))

/* A zeroed struct has counted nothing. */
struct topic_counts {
	uint64_t counts[TOPIC_COUNT];
	uint64_t examples[TOPIC_COUNT][TOPIC_EXAMPLES_MAX];
};

/* A bit for each topic. */
uint64_t topics_of(const struct log_record *record, const Corpoclaw__Event *event);
void topics_count(struct topic_counts *counts, uint64_t topics, uint64_t sequence);
/* Each word with its `count`, and the numbers of its `first_records`. */
json_t *topics_to_json(const struct topic_counts *counts);

/* What a sensor heard of a connect() call. The flow, if one came of it, has its own records. */
bool connection_is_attempt(const Corpoclaw__Event *event);
