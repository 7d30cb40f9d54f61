/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Who has been challenged, who has attested, and who calls too often. Times are nanoseconds on
 * CLOCK_BOOTTIME. A zeroed struct is empty.
 */
#pragma once

#include <stdbool.h>

#include "base/buffer.h"
#include "schemas/attestation.pb-c.h"

#define KEY_CHALLENGES_MAX 4096
#define KEY_SESSIONS_MAX 128
#define KEY_PEERS 1024
#define KEY_BUSY_PEERS 4 /* all together may call as often as so many */

struct key_challenge {
	char cookie[33];
	char nonce[45];
	Attest__Platform platform;
	uint64_t expires_ns;
};

struct key_session {
	struct key_challenge challenge; /* which now expires when the session does */
	char *token;
	struct buffer attestation; /* as it came */
};

/* In both tables a new entry takes the oldest's place, so a flood of challenges ends no session. */
struct key_sessions {
	struct key_challenge challenges[KEY_CHALLENGES_MAX];
	struct key_session sessions[KEY_SESSIONS_MAX];
	size_t challenge_count, session_count; /* ever */
	uint64_t paid_until_ns[KEY_PEERS], all_paid_until_ns;
};

const struct key_challenge *key_sessions_challenge(struct key_sessions *table,
                                                   Attest__Platform platform, uint64_t expires_ns);
/* A challenge can be taken once, whatever comes of it. */
bool key_sessions_take_challenge(struct key_sessions *table, const char *cookie, uint64_t now_ns,
                                 struct key_challenge *out);
const struct key_session *key_sessions_admit(struct key_sessions *table,
                                             const struct key_challenge *challenge,
                                             ProtobufCBinaryData attestation, uint64_t now_ns,
                                             uint64_t lifetime_ms);
/* By either. NULL if there is none, or no longer. */
const struct key_session *key_sessions_find(const struct key_sessions *table, const char *cookie,
                                            const char *token, uint64_t now_ns);
/* Counts a request. A minute's worth may come at once. */
bool key_sessions_may_call(struct key_sessions *table, ProtobufCBinaryData peer,
                           uint64_t per_minute, uint64_t now_ns);
void key_sessions_clear(struct key_sessions *table);
