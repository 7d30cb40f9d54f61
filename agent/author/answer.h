/* SPDX-License-Identifier: Apache-2.0 */
/* The two kinds of question that `policy explain` answers. */
#pragma once

#include "policy-compiler/policy.h"

struct question {
	const char *name;
	const char *ip;
	const char *port;
	const char *protocol;
	bool proxy;
	bool inbound;
	bool narrowed;

	const char *file;
	const char *workspace;
	bool write;
	bool exec;
};

struct answer {
	enum action action;
	struct buffer rule;
	struct policy_place place; /* of the rule, if it is written anywhere */
	struct buffer suggestion;  /* an egress.allow entry; may stay empty */
	const char *ceiling;       /* the file of a bound that would cut the suggestion, or NULL */
	bool brokered;
	struct buffer budget; /* the name's, or else the narrowest range's; may stay empty */
};

/* Each fails only on a malformed question. */
int answer_flow(const struct policy *policy, const struct question *question, struct answer *out,
                struct error *err);
int answer_file(const struct policy *policy, const struct question *question, struct answer *out,
                struct error *err);
void answer_free(struct answer *answer);
