/* SPDX-License-Identifier: Apache-2.0 */
/* A supervisor's questions to a person. Each is logged, and one that nobody answers is refused. */
#pragma once

#include "schemas/broker.pb-c.h"

struct supervisor;

struct approval_request {
	const char *kind; /* as in the event */
	const char *subject;
	const char *detail;
	/* Called once, and never from within approval_ask(), unless it is withdrawn. */
	void (*settled)(struct supervisor *supervisor, uint64_t cookie, Broker__Fate fate,
	                const char *id);
	uint64_t cookie;
};

/* Returns the id, which lives until the question is settled, or NULL when too many are open. */
const char *approval_ask(struct supervisor *supervisor, const struct approval_request *request);
void approval_withdraw(struct supervisor *supervisor, const char *id);
