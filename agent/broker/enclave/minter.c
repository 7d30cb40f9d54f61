/* SPDX-License-Identifier: Apache-2.0 */
#include <string.h>

#include "agent/broker/enclave/warden.h"
#include "agent/token/token.h"
#include "base/alloc.h"
#include "base/guarded.h"

#define CAVEATS_MAX 32
#define CAVEATS_SIZE_MAX 5000 /* so that the text stays within TOKEN_TEXT_MAX */

static struct guarded key;
static bool has_minted;

void minter_open(void)
{
	key = guarded_alloc(TOKEN_KEY_SIZE);
	arc4random_buf(key.data, key.size);
}

ProtobufCBinaryData minter_key(void)
{
	return (ProtobufCBinaryData){ key.size, (uint8_t *)key.data };
}

int minter_mint(const Broker__Caveats *caveats, char **out, struct error *err)
{
	const char *list[CAVEATS_MAX + 1] = {};
	size_t size = 0;

	if (has_minted)
		return error_set(err, EPERM, "this sandbox has had its token");
	for (size_t i = 0; i < MIN(caveats->n_items, CAVEATS_MAX); i++) {
		list[i] = caveats->items[i];
		size += *list[i] ? strlen(list[i]) : SIZE_MAX / CAVEATS_MAX;
	}
	if (caveats->n_items > CAVEATS_MAX || size > CAVEATS_SIZE_MAX)
		return error_set(err, E2BIG, "a token starts with %d caveats of %d bytes at most",
		                 CAVEATS_MAX, CAVEATS_SIZE_MAX);
	has_minted = true;
	*out = token_mint((uint8_t *)key.data, list);
	return 0;
}

int minter_verify(const char *text, struct error *err)
{
	_cleanup_(token_freep) struct token *token = NULL;

	return token_open(text, strlen(text), (uint8_t *)key.data, &token, err);
}
