/* SPDX-License-Identifier: Apache-2.0 */
/*
 * The key broker's process of root. It keeps the sessions, has children judge and encrypt, and has
 * the agent log each outcome before the answer leaves. It parses no request and reads no secret.
 */
#pragma once

#include "agent/keys/config.h"
#include "agent/keys/sessions.h"
#include "schemas/keys.pb-c.h"

struct key_desk {
	const struct key_config *config;
	const char *state_dir;
	struct key_sessions table;
	uint64_t turned_away; /* for their rate, and not yet in the log */
};

/* desk.c. The caller frees it with message_free(). */
Keys__Answer *key_desk_answer(struct key_desk *desk, const Keys__Call *call);

/* verifier.c. Runs the GPU verifier without privilege. Returns what it prints, or NULL. */
char *key_verifier_ask(const struct key_config *config, const char *request, struct error *err);

/* journal.c. Each returns once its event is signed and on the disk. */
int key_journal_start(const struct key_desk *desk, struct error *err);
/* Says so on standard error if it fails. `resource` may be NULL. */
int key_journal_write(const struct key_desk *desk, const struct key_resource *resource,
                      Corpoclaw__Attestation *record);
void key_journal_count_turned_away(struct key_desk *desk);
/* A line for each way in which a resource's reference is weak. */
void key_journal_list_warnings(const struct key_config *config, struct strings *out);

/* serve.c. Returns 0 after SIGTERM or SIGINT. */
int key_broker_serve(const struct key_config *config, const char *state_dir, struct error *err);
