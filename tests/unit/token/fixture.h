/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

#include "agent/token/token.h"
#include "tests/unit/list.h"
#include "tests/unit/policy/sample.h"

#define _cleanup_token_ _cleanup_(token_freep)

static const uint8_t sample_key[TOKEN_KEY_SIZE] = "0123456789abcdef0123456789abcde";

/* Takes the text. */
static inline struct token *opened(char *text)
{
	struct token *token = NULL;
	struct error err;

	cr_assert_eq(token_open(text, strlen(text), sample_key, &token, &err), 0, "%s",
	             err.message);
	free(text);
	return token;
}

static inline struct token *narrowed(const struct token *token, const char *const *caveats)
{
	char *text = NULL;

	cr_assert_eq(token_narrow(token, caveats, &text, NULL), 0);
	return opened(text);
}
