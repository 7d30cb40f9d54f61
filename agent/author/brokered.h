/* SPDX-License-Identifier: Apache-2.0 */
/*
 * What a rule's `broker` says of a request, a push or a tool call. Tokens, rates, budgets and the
 * contents of a request are the running broker's to judge.
 */
#pragma once

#include "policy-compiler/evaluate.h"

/* An action, or else that a person is asked. */
enum ruling {
	RULING_ALLOW,
	RULING_AUDIT,
	RULING_APPROVE,
	RULING_DENY,
	RULING_KILL,
};

enum ruling ruling_of_action(enum action action);
const char *ruling_name(enum ruling ruling);

/* The rule that brokers this port of the name, or NULL. */
const struct egress_rule *brokered_rule(const struct policy *policy, const char *name,
                                        uint16_t port);

/* Each takes such a rule, and appends what decided. The path is normalised. */
enum ruling brokered_request(const struct egress_rule *rule, const char *method, const char *path,
                             const char *query, struct buffer *why);
/* A push that makes `ref` or moves it forward; without one, a fetch. The name is as spelled. */
enum ruling brokered_git(const struct egress_rule *rule, const char *repository, const char *ref,
                         struct buffer *why);
enum ruling brokered_tool(const struct egress_rule *rule, const char *tool, struct buffer *why);
