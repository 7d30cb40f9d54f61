/* SPDX-License-Identifier: Apache-2.0 */
/* The records of what callers asked for, and of what they were refused. */
#pragma once

#include "agent/daemon/peer.h"
#include "base/error.h"
#include "schemas/api.pb-c.h"

#define ALLOWANCES 64

struct daemon;

/* Calls that change nothing cost a user next to nothing, so a loop of them could fill the disk. */
struct actions {
	struct allowance {
		uid_t uid;
		bool is_shared;
		uint64_t paid_until_ns;
		uint64_t skipped;
	} allowances[ALLOWANCES];
	uint64_t due_at; /* when the skipped ones are counted in the log, or 0 */
};

/* The word for a request, which is NULL if it could not be read. */
const char *actions_word(const Corpoclaw__Request *request);
void actions_log_refusal(struct daemon *daemon, const struct peer *peer, const char *action,
                         const char *why);
void actions_log_kill(struct daemon *daemon, const struct peer *peer,
                      const Corpoclaw__KillRequest *request, size_t matches);
int actions_log_workspace(struct daemon *daemon, const struct peer *peer,
                          const Corpoclaw__WorkspaceRequest *request, struct error *err);
int actions_log_template(struct daemon *daemon, const struct peer *peer,
                         const Corpoclaw__TemplateRequest *request, struct error *err);
int actions_log_model(struct daemon *daemon, const struct peer *peer,
                      const Corpoclaw__ModelRequest *request, struct error *err);
int actions_log_key_broker(struct daemon *daemon, const struct peer *peer,
                           const Corpoclaw__KeyBrokerRequest *request, struct error *err);
void actions_log_skipped(struct daemon *daemon);
