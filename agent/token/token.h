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
#define TOKEN_VARIABLE "CORPOCLAW_TOKEN"
#define TOKEN_TEXT_MAX 8000 /* with its header's name, it fits a common server's line */
#define TOKEN_ID_LENGTH 20

struct token;

/*
 * What a token is shown for. NULL where the deed has no such part. One without `method`, `tool` and
 * `repository` only makes contact, which takes no more than the host: an inspector asks again.
 */
struct deed {
	const char *sandbox;
	const char *task;
	uint64_t now_ns; /* since the epoch */
	const char *host;
	const char *method; /* with `path`, of a request that no inspector claims */
	const char *path;
	const char *tool;
	const char *effect; /* "read", "write" or "external"; without it, `tool` is only listed */
	const char *repository;
	const char *ref; /* that a push moves; "" for a write to the repository that moves none */
};

/* `caveats` ends with NULL. The caller frees the text. */
char *token_mint(const uint8_t key[TOKEN_KEY_SIZE], const char *const *caveats);
/* Reads a token's text. With a key, also checks that it was minted under that. */
int token_open(const char *text, size_t size, const uint8_t *key, struct token **out,
               struct error *err);
void token_free(struct token *token);
DEFINE_CLEANUP(struct token *, token_free)
/* With `caveats` added. Needs no key, and fails only if the text would pass a limit. */
int token_narrow(const struct token *token, const char *const *caveats, char **out,
                 struct error *err);
/* It ends with NULL. */
const char *const *token_caveats(const struct token *token);

/* For the log. Each narrowing has its own, and it gives nothing away. */
const char *token_id(const struct token *token);
/* NULL if the token allows the deed; else the first caveat that does not, or "revoked". */
const char *token_objection(const struct token *token, const struct deed *deed);
/* The same, of the caveats that leave it good for no host at all. */
const char *token_flaw(const struct token *token, const struct deed *deed);

/*
 * A process serves one sandbox, and so has one list of revoked ids. A token is revoked if its own
 * id is there, or that of any token that it was narrowed from.
 */
void token_revoke(const char *id);
size_t token_count_revoked(void);
bool token_is_revoked(const struct token *token);
bool token_is_id(const char *text);
