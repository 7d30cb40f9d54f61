/* SPDX-License-Identifier: Apache-2.0 */
/* Capability tokens: macaroons, whose holder can add caveats and can take none away. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/cleanup.h"
#include "base/error.h"

#define TOKEN_KEY_SIZE 32
#define TOKEN_PREFIX "ccap1_"

struct token;

/* What a token is shown for. NULL where the deed has no such part. */
struct deed {
	const char *sandbox;
	const char *task;
	uint64_t now_ns; /* since the epoch */
	const char *host;
	const char *method; /* with `path`, of a request that no inspector claims */
	const char *path;
	const char *tool;
	const char *effect; /* "read", "write" or "external" */
	const char *repository;
	const char *ref; /* that a push moves */
};

/* `caveats` ends with NULL. The caller frees the text. */
char *token_mint(const uint8_t key[TOKEN_KEY_SIZE], const char *const *caveats);
/* Reads a token's text. With a key, also checks that it was minted under that. */
int token_open(const char *text, size_t size, const uint8_t *key, struct token **out,
               struct error *err);
void token_free(struct token *token);
DEFINE_CLEANUP(struct token *, token_free)

/* For the log. Each narrowing has its own, and it gives nothing away. */
const char *token_id(const struct token *token);
/* NULL if the token allows the deed; else the first caveat that does not. */
const char *token_objection(const struct token *token, const struct deed *deed);
