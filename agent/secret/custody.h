/* SPDX-License-Identifier: Apache-2.0 */
/* The secrets that a supervisor holds for its broker: fetched, checked, and kept fresh. */
#pragma once

#include "agent/secret/fetch.h"

#define CUSTODY_MAX 64

struct supervisor;

struct held_secret {
	char *label; /* for people: the operator's name for it, or the path in the policy */
	char *name;  /* for the broker; no other here has it */
	Corpoclaw__SecretSource *source;
	enum secret_form form;
	bool is_callers;             /* else the operator's */
	struct fetched_secret value; /* empty while there is none to use */
	bool in_use;                 /* by the plan in force */
	bool wanted;                 /* by the plan that is being drawn up */

	struct secret_fetch fetch;
	uint64_t due_ns;         /* of the next fetch, on CLOCK_BOOTTIME */
	unsigned int failures;   /* in a row */
	unsigned int rejections; /* by an upstream, of late */
	uint64_t rejected_ns;    /* when the fetch for the last one was due */
};

struct custody {
	struct supervisor *supervisor;
	/* Called when a secret that is in use has another value, or none. */
	void (*changed)(struct supervisor *supervisor, const struct held_secret *secret);
	int poll_fd; /* an epoll descriptor, borrowed: custody_serve() is due when it is ready */
	int timer_fd;
	struct held_secret *items[2 * CUSTODY_MAX]; /* two plans' worth */
	size_t count;
	unsigned int serial;
};

int custody_open(struct custody *custody);
void custody_close(struct custody *custody);

/*
 * A plan is drawn up in three steps. The first marks a secret as wanted, and copies `source` if it
 * is new. A caller's has only a `file`, and is opened with the rights of the sandbox's owner.
 */
int custody_want(struct custody *custody, const Corpoclaw__SecretSource *source, bool is_callers,
                 enum secret_form form, struct held_secret **out, struct error *err);
/* Waits until all that are new have come, each within its time limit. */
int custody_load(struct custody *custody, struct error *err);
/* With `adopted` the wanted ones are now those in use. Either way, all others are wiped. */
void custody_settle(struct custody *custody, bool adopted);

/* refresh.c. These never wait. */
void custody_serve(struct custody *custody);
/* An upstream has refused the secret with that `name`. */
void custody_doubt(struct custody *custody, const char *name);

/* What the two files share. */
int held_secret_fetch(struct custody *custody, struct held_secret *secret, struct error *err);
/* -EINPROGRESS, or else the fetch is over. With 1, the secret has a new value. */
int held_secret_collect(struct custody *custody, struct held_secret *secret, struct error *err);
void held_secret_log(const struct custody *custody, const struct held_secret *secret,
                     const char *action, const char *detail);
void held_secret_schedule(struct held_secret *secret);
