/* SPDX-License-Identifier: Apache-2.0 */
/* What a workload might show as its token, and what it might add to a genuine one. */
#include "agent/token/token.h"

#include "base/alloc.h"
#include "evidence/base64.h"

static const uint8_t key[TOKEN_KEY_SIZE] = "key";
static const struct deed deeds[] = {
	{ .host = "a", .method = "GET", .path = "/a/b" },
	{ .host = "a", .tool = "t", .effect = "read" },
	{ .host = "a", .repository = "r", .ref = "refs/heads/a" },
};

static void show(const char *text, size_t size)
{
	_cleanup_(token_freep) struct token *token = NULL, *again = NULL;
	_cleanup_free_ char *written = NULL;

	if (token_open(text, size, key, &token, NULL) == 0)
		abort();
	if (token_open(text, size, NULL, &token, NULL) < 0)
		return;
	if (token_narrow(token, (const char *[]){ NULL }, &written, NULL) < 0 ||
	    token_open(written, strlen(written), NULL, &again, NULL) < 0 ||
	    strcmp(token_id(token), token_id(again)) != 0)
		abort();
}

static void show_encoded(const uint8_t *data, size_t size)
{
	_cleanup_buffer_ struct buffer text = {};

	buffer_printf(&text, TOKEN_PREFIX);
	base64_encode(&text, data, size);
	for (char *at = text.data; (at = strpbrk(at, "+/"));)
		*at = *at == '+' ? '-' : '_';
	show(text.data, strcspn(text.data, "="));
}

static void add(const char *start, const char *rest)
{
	_cleanup_free_ char *caveat = xasprintf("%s%s", start, rest);
	_cleanup_free_ char *text =
		token_mint(key, (const char *[]){ caveat, "only tool t", NULL });
	_cleanup_(token_freep) struct token *token = NULL;

	if (token_open(text, strlen(text), key, &token, NULL) < 0)
		return;
	for (size_t i = 0; i < ARRAY_SIZE(deeds); i++)
		if (!token_objection(token, &deeds[i]) && !deeds[i].tool)
			abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static const char *const starts[] = { "", "only ", "only request ", "host ", "expires " };
	_cleanup_free_ char *text = xstrndup((const char *)data, size);

	show((const char *)data, size);
	show_encoded(data, size);
	for (size_t i = 0; i < ARRAY_SIZE(starts); i++)
		add(starts[i], text);
	return 0;
}
