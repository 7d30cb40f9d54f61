/* SPDX-License-Identifier: Apache-2.0 */
#include "attestation/cbor_items.h"

#include <cbor.h>
#include <string.h>

#define ON(name, type, item_kind)                                                            \
	static void name(void *item, type value)                                             \
	{                                                                                    \
		*(struct item *)item = (struct item){ .kind = (item_kind), .value = value }; \
	}

ON(on_8, uint8_t, ITEM_NUMBER)
ON(on_16, uint16_t, ITEM_NUMBER)
ON(on_32, uint32_t, ITEM_NUMBER)
ON(on_64, uint64_t, ITEM_NUMBER)
ON(on_array, size_t, ITEM_ARRAY)
ON(on_map, size_t, ITEM_MAP)

static void on_bytes(void *item, cbor_data bytes, size_t size)
{
	*(struct item *)item = (struct item){ .kind = ITEM_BYTES, .value = size, .bytes = bytes };
}

static void on_text(void *item, cbor_data bytes, size_t size)
{
	*(struct item *)item = (struct item){ .kind = ITEM_TEXT, .value = size, .bytes = bytes };
}

static void on_open_array(void *item)
{
	*(struct item *)item = (struct item){ .kind = ITEM_ARRAY, .open = true };
}

static void on_open_map(void *item)
{
	*(struct item *)item = (struct item){ .kind = ITEM_MAP, .open = true };
}

static void on_null(void *item)
{
	*(struct item *)item = (struct item){ .kind = ITEM_NULL };
}

static void on_break(void *item)
{
	*(struct item *)item = (struct item){ .kind = ITEM_BREAK };
}

struct item item_next(struct reader *reader)
{
	struct cbor_callbacks on = cbor_empty_callbacks;
	struct cbor_decoder_result result = {};
	struct item item = {};

	on.uint8 = on_8;
	on.uint16 = on_16;
	on.uint32 = on_32;
	on.uint64 = on_64;
	on.byte_string = on_bytes;
	on.string = on_text;
	on.array_start = on_array;
	on.map_start = on_map;
	on.indef_array_start = on_open_array;
	on.indef_map_start = on_open_map;
	on.null = on_null;
	on.indef_break = on_break;
	if (!reader->failed && reader->left)
		result = cbor_stream_decode(reader->next, reader->left, &on, &item);
	reader_bytes(reader, result.read);
	if (result.status != CBOR_DECODER_FINISHED || item.kind == ITEM_OTHER ||
	    (item.bytes && item.value >= result.read))
		reader->failed = true;
	return reader->failed ? (struct item){} : item;
}

struct item item_expect(struct reader *reader, enum item_kind kind)
{
	struct item item = item_next(reader);

	reader->failed |= item.kind != kind;
	return reader->failed ? (struct item){} : item;
}

bool item_more(struct reader *reader, struct item *container)
{
	struct reader ahead = *reader;

	if (reader->failed || (!container->open && !container->value))
		return false;
	if (!container->open) {
		container->value--;
		return true;
	}
	if (item_next(&ahead).kind != ITEM_BREAK)
		return true;
	*reader = ahead;
	return false;
}

bool item_is_text(const struct item *item, const char *text)
{
	return item->kind == ITEM_TEXT && item->value == strlen(text) &&
	       !memcmp(item->bytes, text, item->value);
}
