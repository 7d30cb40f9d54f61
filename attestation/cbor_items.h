/* SPDX-License-Identifier: Apache-2.0 */
/*
 * CBOR, an item's head at a time. libcbor's tree builder allocates whatever size an item claims,
 * so only its streaming decoder is used. A fault fails the reader, as in base/reader.h.
 */
#pragma once

#include "base/reader.h"

enum item_kind {
	ITEM_OTHER,
	ITEM_NUMBER, /* not negative */
	ITEM_BYTES,
	ITEM_TEXT,
	ITEM_ARRAY,
	ITEM_MAP,
	ITEM_NULL,
	ITEM_BREAK,
};

struct item {
	enum item_kind kind;
	uint64_t value; /* a number, or how many bytes, elements or pairs there are */
	bool open;      /* an array or a map that ends with a break */
	const uint8_t *bytes;
};

/* Fails the reader on ITEM_OTHER. */
struct item item_next(struct reader *reader);
struct item item_expect(struct reader *reader, enum item_kind kind);
/* Whether another element or pair of the array or map follows. It counts `container` down. */
bool item_more(struct reader *reader, struct item *container);
bool item_is_text(const struct item *item, const char *text);
