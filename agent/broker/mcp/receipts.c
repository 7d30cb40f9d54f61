/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/broker/mcp/receipts.h"

#include "base/alloc.h"

struct receipt *receipts_find(const struct receipts *receipts, const struct json_hash *key)
{
	for (size_t i = receipts->count; i--;)
		if (!strcmp(receipts->items[i]->key.text, key->text))
			return receipts->items[i];
	return NULL;
}

struct receipt *receipts_open(struct receipts *receipts, const struct json_hash *key,
                              const struct json_hash *call)
{
	struct receipt *receipt;

	if (receipts->count >= RECEIPTS_MAX)
		return NULL;
	receipt = xcalloc(1, sizeof(*receipt));
	*receipt = (struct receipt){ .key = *key, .call = *call };
	*ARRAY_PUSH(receipts->items, receipts->count) = receipt;
	return receipt;
}

static void forget_response(struct receipts *receipts, struct receipt *receipt)
{
	receipts->bytes -= receipt->response.size;
	buffer_free(&receipt->response);
}

void receipts_settle(struct receipts *receipts, struct receipt *receipt, const json_t *response)
{
	receipt->settled = true;
	if (response)
		json_write(&receipt->response, response);
	receipts->bytes += receipt->response.size;
	for (size_t i = 0; i < receipts->count && receipts->bytes > RECEIPT_BYTES_MAX; i++)
		if (receipts->items[i] != receipt)
			forget_response(receipts, receipts->items[i]);
}

void receipts_drop(struct receipts *receipts, struct receipt *receipt)
{
	size_t at = receipts->count - 1;

	while (receipts->items[at] != receipt)
		at--;
	memmove((void *)&receipts->items[at], (void *)&receipts->items[at + 1],
	        (--receipts->count - at) * sizeof(*receipts->items));
	forget_response(receipts, receipt);
	free(receipt);
}
