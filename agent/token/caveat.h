/* SPDX-License-Identifier: Apache-2.0 */
/* The words of caveats. docs/tokens.md says what each allows. */
#pragma once

#include "agent/token/token.h"

#define CAVEAT_SANDBOX "sandbox "
#define CAVEAT_TASK "task "
#define CAVEAT_EXPIRES "expires "        /* seconds since the epoch */
#define CAVEAT_NONCE "nonce "            /* allows all; it gives a narrowing an id of its own */
#define CAVEAT_HOST "host "              /* a list of names */
#define CAVEAT_ONLY "only "              /* a list of terms, each a word and a value */
#define CAVEAT_NOTHING "nothing, since " /* refuses all, as any unknown caveat does */
#define CAVEAT_SEPARATOR ", "
#define CAVEAT_ITEM_MAX 1024

void token_make_nonce(char out[TOKEN_ID_LENGTH + 1]);

/* What follows `word`, or NULL if the caveat is of another kind. */
const char *caveat_value(const char *caveat, const char *word);
/* 0 for a value that is no number of seconds. */
uint64_t caveat_seconds(const char *value);
/* The caveat that lets a token live at least that long from now. The caller frees it. */
char *caveat_expiry_after(uint64_t ms);
/* The value of the first caveat of that kind, or NULL. */
const char *token_first_value(const struct token *token, const char *word);
/* The earliest, in seconds since the epoch; UINT64_MAX if there is none. */
uint64_t token_expiry(const struct token *token);
