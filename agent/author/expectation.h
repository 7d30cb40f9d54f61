/* SPDX-License-Identifier: Apache-2.0 */
/* A file of expectations about a policy. docs/authoring.md has its keys. */
#pragma once

#include "agent/author/answer.h"
#include "agent/author/brokered.h"
#include "policy-compiler/arena.h"

#define EXPECTATIONS_FILE_MAX (4u << 20)

struct expectation {
	struct policy_place place;
	const char *subject; /* what is asked, in words */
	const char *about;   /* or NULL */
	struct question question;
	uint16_t port;
	const char *phase; /* NULL: in each */
	const char *method, *path, *query;
	const char *repository, *ref;
	const char *tool;
	const char *expected; /* as a word */
	unsigned int rulings; /* a bit for each that meets it */
};

/* A zeroed struct is empty. */
struct expectations {
	struct expectation *items;
	size_t count;
	struct arena arena;
};

struct finding {
	bool is_met;
	enum ruling ruling;
	const char *phase; /* or NULL */
	struct buffer rule;
};

/* `file` must outlive the result. Errors read "FILE:LINE:COLUMN: what is wrong". */
int expectations_parse(const char *file, struct buffer *text, struct expectations *out,
                       struct error *err);
void expectations_free(struct expectations *expectations);

/* Fails if the question does not fit the policy. The caller frees out->rule. */
int expectation_check(const struct expectation *expectation, const struct policy *policy,
                      const char *workspace, struct finding *out, struct error *err);
