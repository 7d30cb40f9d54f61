/* SPDX-License-Identifier: Apache-2.0 */
/* The token that a sandbox starts with, and that all others there are narrowed from. */
#pragma once

#include "agent/token/token.h"

struct supervisor;

/*
 * Mints it under `key`, for this sandbox, its task, its time and its user's rights, and logs that.
 * The policy must be compiled. The caller frees the text.
 */
char *token_issue_root(struct supervisor *supervisor, const uint8_t key[TOKEN_KEY_SIZE]);
