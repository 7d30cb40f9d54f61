/* SPDX-License-Identifier: Apache-2.0 */
/*
 * One server's idempotency keys. A key is never forgotten, since its call would then run twice:
 * old responses go first, and at last new keys are refused. A zeroed struct is empty.
 */
#pragma once

#include "policy-compiler/json/text.h"

#define RECEIPTS_MAX 16384
#define RECEIPT_BYTES_MAX (16U << 20)

struct receipt {
	struct json_hash key;
	struct json_hash call; /* of the tool's name and the arguments */
	bool settled;          /* else its call is under way */
	bool redacted;
	struct buffer response; /* empty if there was none, or it had to make room */
};

struct receipts {
	struct receipt **items; /* oldest first */
	size_t count;
	size_t bytes;
};

struct receipt *receipts_find(const struct receipts *receipts, const struct json_hash *key);
/* NULL when there are RECEIPTS_MAX. */
struct receipt *receipts_open(struct receipts *receipts, const struct json_hash *key,
                              const struct json_hash *call);
/* `response` is NULL if the call may have run, and nobody knows how it ended. */
void receipts_settle(struct receipts *receipts, struct receipt *receipt, const json_t *response);
/* The call did not run, so the key is free again. */
void receipts_drop(struct receipts *receipts, struct receipt *receipt);
