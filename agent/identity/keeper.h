/* SPDX-License-Identifier: Apache-2.0 */
/* A sandbox's SVID, in its supervisor. None is made before a rule or a person asks for it. */
#pragma once

#include "agent/identity/renewal.h"

struct policy;
struct supervisor;

/* A zeroed struct has none yet. The key goes to the broker, and is not kept here. */
struct svid_keeper {
	char *spiffe_id;
	char *chain;
	uint64_t expires; /* in seconds since the epoch */
	uint64_t due_ns;  /* since the epoch: its half-life, or the next try */
	bool is_with_broker;
	struct renewal renewal;
	struct error last_trouble;
};

const char *svid_name(struct supervisor *supervisor);
/* Gives the broker one, if the policy has a rule with `svid` and the broker has none. */
int svid_provide(struct supervisor *supervisor, const struct policy *policy, struct error *err);
/* Replaces the broker's at its half-life. Returns how soon it has to be called again. */
uint64_t svid_tend(struct supervisor *supervisor);
/* For `identity show`. The answer borrows from the supervisor. */
int svid_answer(struct supervisor *supervisor, Corpoclaw__CredentialAnswer *answer,
                struct error *err);
