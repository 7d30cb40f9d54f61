/* SPDX-License-Identifier: Apache-2.0 */
/* A supervisor's questions to a person. Each is logged, and one that nobody answers is refused. */
#pragma once

#include "schemas/broker.pb-c.h"
#include "schemas/supervisor.pb-c.h"

/* A longer question is not asked: cut short, it could hide what is being approved. */
#define APPROVAL_SUBJECT_MAX 1024
#define APPROVAL_DETAIL_MAX (32u << 10)

struct supervisor;

struct approval_request {
	const char *kind; /* as in the event */
	const char *subject;
	const char *detail;
	/*
	 * Called once, and never from within approval_ask(), unless the question is withdrawn or
	 * the sandbox ends first.
	 */
	void (*settled)(struct supervisor *supervisor, uint64_t cookie, Broker__Fate fate,
	                const char *id);
	uint64_t cookie;
};

/*
 * Returns the id, which lives until the question is settled or withdrawn. NULL, to be taken for a
 * refusal, if it is too long, or too many of its kind are open or have come of late.
 */
const char *approval_ask(struct supervisor *supervisor, const struct approval_request *request);
/* Does nothing to a question that is not open. */
void approval_withdraw(struct supervisor *supervisor, const char *id);

/* The rest is for the supervisor's loop. This answers the client that came with the order. */
void approvals_answer(struct supervisor *supervisor, const Corpoclaw__Ruling *ruling);
/* Refuses those that are overdue. Returns how soon it has to be called again. */
uint64_t approvals_expire(struct supervisor *supervisor);
void approvals_abandon(struct supervisor *supervisor);
