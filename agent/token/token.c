/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/token/token.h"

#include <sys/random.h>

#include "agent/token/caveat.h"
#include "agent/token/macaroon.h"
#include "base/alloc.h"
#include "base/strings.h"
#include "base/text.h"

#define ID_KEY "corpoclaw token id"
#define PREFIX_LENGTH (sizeof(TOKEN_PREFIX) - 1)

struct token {
	struct macaroon macaroon;
	char id[TOKEN_ID_LENGTH + 1];
};

static struct strings revoked; /* sorted */

static char *text_of(const struct macaroon *macaroon)
{
	struct buffer text = {};

	buffer_append(&text, TOKEN_PREFIX, PREFIX_LENGTH);
	macaroon_write(macaroon, &text);
	return buffer_take(&text);
}

void token_make_nonce(char out[TOKEN_ID_LENGTH + 1])
{
	uint8_t bytes[TOKEN_ID_LENGTH / 2];

	arc4random_buf(bytes, sizeof(bytes));
	text_hex(out, bytes, sizeof(bytes));
}

char *token_mint(const uint8_t key[TOKEN_KEY_SIZE], const char *const *caveats)
{
	_cleanup_(macaroon_free) struct macaroon macaroon = {};
	char nonce[TOKEN_ID_LENGTH + 1];

	token_make_nonce(nonce);
	macaroon_begin(&macaroon, key, TOKEN_KEY_SIZE, nonce);
	for (; *caveats; caveats++)
		macaroon_add(&macaroon, *caveats);
	return text_of(&macaroon);
}

int token_narrow(const struct token *token, const char *const *caveats, char **out,
                 struct error *err)
{
	_cleanup_(macaroon_free) struct macaroon macaroon = {
		.identifier = xstrdup(token->macaroon.identifier),
	};
	_cleanup_free_ char *text = NULL;

	for (size_t i = 0; i < token->macaroon.caveats.count; i++)
		strings_add(&macaroon.caveats, xstrdup(token->macaroon.caveats.items[i]));
	memcpy(macaroon.signature, token->macaroon.signature, sizeof(macaroon.signature));
	for (; *caveats; caveats++)
		macaroon_add(&macaroon, *caveats);
	text = text_of(&macaroon);
	if (macaroon.caveats.count > MACAROON_CAVEATS_MAX || strlen(text) > TOKEN_TEXT_MAX)
		return error_set(err, E2BIG, "a token has at most %d caveats and %d characters",
		                 MACAROON_CAVEATS_MAX, TOKEN_TEXT_MAX);
	*out = TAKE_PTR(text);
	return 0;
}

static bool is_listed(const char *id)
{
	return revoked.count && bsearch((const void *)&id, (const void *)revoked.items,
	                                revoked.count, sizeof(*revoked.items), strings_compare);
}

/*
 * Ids are a chain like the signatures, under a key that everyone knows. Leaves the last in `id`,
 * and says whether any on the way is revoked.
 */
static bool follow_ids(const struct macaroon *macaroon, char id[TOKEN_ID_LENGTH + 1])
{
	uint8_t link[MACAROON_DIGEST_SIZE] = ID_KEY;
	bool any = false;

	for (size_t i = 0; i <= macaroon->caveats.count; i++) {
		const char *text = i ? macaroon->caveats.items[i - 1] : macaroon->identifier;

		macaroon_hmac(link, sizeof(link), text, strlen(text), link);
		text_hex(id, link, TOKEN_ID_LENGTH / 2);
		any |= is_listed(id);
	}
	return any;
}

int token_open(const char *text, size_t size, const uint8_t *key, struct token **out,
               struct error *err)
{
	_cleanup_(token_freep) struct token *token = xcalloc(1, sizeof(*token));
	int r;

	if (size < PREFIX_LENGTH || memcmp(text, TOKEN_PREFIX, PREFIX_LENGTH) != 0)
		return error_set(err, EINVAL, "not a token: it does not start with " TOKEN_PREFIX);
	if (size > TOKEN_TEXT_MAX)
		return error_set(err, E2BIG, "not a token: it has more than %d characters",
		                 TOKEN_TEXT_MAX);
	r = macaroon_read(text + PREFIX_LENGTH, size - PREFIX_LENGTH, &token->macaroon, err);
	if (r < 0)
		return error_wrap(err, r, "not a token");
	if (key && !macaroon_is_signed(&token->macaroon, key, TOKEN_KEY_SIZE))
		return error_set(err, EACCES,
		                 "the token was not issued to this sandbox, or has been altered");
	follow_ids(&token->macaroon, token->id);
	*out = TAKE_PTR(token);
	return 0;
}

void token_free(struct token *token)
{
	if (token)
		macaroon_free(&token->macaroon);
	free(token);
}

const char *const *token_caveats(const struct token *token)
{
	return strings_list(&token->macaroon.caveats);
}

const char *token_id(const struct token *token)
{
	return token->id;
}

bool token_is_id(const char *text)
{
	return strspn(text, "0123456789abcdef") == TOKEN_ID_LENGTH && !text[TOKEN_ID_LENGTH];
}

void token_revoke(const char *id)
{
	if (is_listed(id))
		return;
	strings_add(&revoked, xstrdup(id));
	qsort((void *)revoked.items, revoked.count, sizeof(*revoked.items), strings_compare);
}

size_t token_count_revoked(void)
{
	return revoked.count;
}

bool token_is_revoked(const struct token *token)
{
	char id[TOKEN_ID_LENGTH + 1];

	return revoked.count && follow_ids(&token->macaroon, id);
}
