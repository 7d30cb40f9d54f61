/* SPDX-License-Identifier: Apache-2.0 */
/* What past runs needed, gathered for `policy learn`. */
#pragma once

#include "agent/author/trail.h"
#include "agent/detect/runs.h"
#include "policy-compiler/evaluate.h"

#define STUDY_ENTRIES_MAX 10000 /* of each kind */
#define STUDY_RECENT_PROGRAMS 8

enum need_mark {
	NEED_UNREAD = 1 << 0,       /* the payload was not read, so `tls` goes by the port */
	NEED_GUESSED_NAME = 1 << 1, /* other names gave the same address */
	NEED_BROKERED = 1 << 2,
	NEED_REFUSED = 1 << 3,
	NEED_QUIC = 1 << 4, /* was tried too */
};

/* One destination and port. */
struct need {
	char name[NAME_SIZE]; /* or "" */
	char cidr[64];        /* or "" */
	uint16_t port;
	bool udp, tls, proxy;
	bool withheld; /* shown, and not granted */
	bool merged;   /* another need covers it, and has its counts */
	bool looked_up;
	unsigned int marks;
	uint64_t flows, sent, received;
	json_t *programs; /* a name to whether a sensor saw it connect */
};

/* A zeroed struct with its first part filled in is ready for study_reader(). */
struct study {
	const struct policy *base;  /* or NULL */
	const char *const *extends; /* how the result names the base; ends with NULL */
	const char *policy_name;    /* only the runs of this policy; or NULL */
	bool with_programs, with_requests, with_refused;

	struct need *needs;
	size_t need_count;
	json_t *index; /* need_key() to a place in `needs` */
	/* Each of these has counts: */
	json_t *lookups, *programs, *left_out;
	json_t *answered; /* names that gave an address */
	json_t *reached;  /* names that a connection was for */
	json_t *requests; /* a name to its patterns */
	json_t *killed;   /* a run's id to what it attempted */
	uint64_t runs, unfinished, lost, untracked, covered;
	uint64_t first_ns, last_ns;
};

struct run_reader study_reader(struct study *study);
/* After the last run: drops the needs that others cover, and withholds those that cannot be met. */
void study_settle(struct study *study);
/* The settled study as a policy. It is printable ASCII. Returns how many risks it flags. */
size_t study_write(const struct study *study, struct buffer *out);
void study_free(struct study *study);

/* For the parts of the study. */

struct studied_run {
	struct trail trail;
	char *workspace;
	json_t *open;    /* a flow to the place of its need */
	json_t *callers; /* an address and port to the program that last connected there */
	struct recent_program {
		char *name, *arguments;
	} recent[STUDY_RECENT_PROGRAMS];
	size_t program_count;
};

void study_see_flow(struct study *study, struct studied_run *run, const Corpoclaw__Event *event);
void study_count(struct study *study, json_t *table, const char *key);
void study_leave_out(struct study *study, const char *format, ...) _printf_(2, 3);
/* Needs sort by it, and those of one rule differ only in the last five bytes. The caller frees it.
 */
char *need_key(const struct need *need);
/* Adds the counts, marks and programs. */
void need_absorb(struct need *need, const struct need *other);
/* Whether the result gives the name a broker with the learned requests. */
bool study_brokers(const struct study *study, const char *name);
/* Appends a line for each reason to look twice at the rule. */
void need_list_risks(const struct need *rule, struct buffer *out);
bool name_looks_like_data(const char *name);
