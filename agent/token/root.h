/* SPDX-License-Identifier: Apache-2.0 */
/* The token that a sandbox starts with, and that all others there are narrowed from. */
#pragma once

#include "agent/token/token.h"
#include "base/strings.h"
#include "schemas/identity.pb-c.h"

struct supervisor;

/*
 * Mints it, or has the enclave do so, for this sandbox, its task, its time and its user's rights.
 * The policy must be compiled. The caller frees the text.
 */
int token_issue_root(struct supervisor *supervisor, char **out, struct error *err);
void token_log_issue(struct supervisor *supervisor, const struct token *token);

/* For `token verify` and `token revoke`. The answer borrows from `texts`, which the caller frees.
 */
int token_answer(struct supervisor *supervisor, const Corpoclaw__CredentialRequest *request,
                 const char *actor, Corpoclaw__CredentialAnswer *answer, struct strings *texts,
                 struct error *err);
