/* SPDX-License-Identifier: Apache-2.0 */
/* Which name a past connection was for, from the lookups of its run. */
#pragma once

#include <jansson.h>
#include <stdbool.h>

#include "policy-compiler/evaluate.h"
#include "schemas/event.pb-c.h"

#define TRAIL_ENTRIES_MAX 65536

/* A zeroed struct is empty. */
struct trail {
	json_t *names;  /* an address to the names that gave it, the latest last */
	json_t *unused; /* names that no connection has followed since their lookup */
};

void trail_see_lookup(struct trail *trail, const Corpoclaw__Dns *lookup);
/*
 * The name that gave the flow's address, or NULL. It lasts until the next lookup. `*guessed` says
 * that several did, and that nothing in the flow tells them apart.
 */
const char *trail_follow(struct trail *trail, const Corpoclaw__Connection *flow, bool *guessed);
void trail_free(struct trail *trail);

/* Whether this is the record of a verdict on an outgoing flow that rules can change. */
bool flow_is_up_to_rules(const Corpoclaw__Connection *flow);
/* Whether it is QUIC to a name that the policy allows over TLS, so that the client can use TCP. */
bool flow_falls_back(const struct policy *policy, const Corpoclaw__Connection *flow,
                     const char *name);
