/* SPDX-License-Identifier: Apache-2.0 */
/* What the agent keeps for `top`. It asks the supervisors, and never waits for one. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "schemas/api.pb-c.h"

#define KILLED_KEPT 32

struct client;
struct daemon;
struct ward;

/* Of one ward. */
struct last_look {
	Corpoclaw__ActivityReport *report; /* or NULL */
	uint64_t asked_ns;
	bool unanswered;
	bool killed; /* its verdicts are in the overview's list */
};

/* The last verdicts of sandboxes that were killed, which outlast them for a while. */
struct overview {
	struct killed_sandbox {
		Corpoclaw__ActivityReport *report; /* or NULL */
		uid_t owner;
		uint64_t heard_ns;
	} killed[KILLED_KEPT];
	size_t killed_count; /* ever */
};

void overview_hear(struct daemon *daemon, struct ward *ward,
                   const Corpoclaw__ActivityReport *report);
/* The client may be gone afterwards. */
void overview_serve(struct daemon *daemon, struct client *client,
                    const Corpoclaw__TopRequest *request);
