/* SPDX-License-Identifier: Apache-2.0 */
#include "wire/order.h"

#include <string.h>

void order_put(struct buffer *out, uint32_t tag, const void *data, size_t size)
{
	const struct order_header header = { tag, size };

	buffer_append(out, &header, sizeof(header));
	if (size)
		buffer_append(out, data, size);
}

void order_put_number(struct buffer *out, enum order_field tag, uint64_t number)
{
	order_put(out, tag, &number, sizeof(number));
}

void order_put_text(struct buffer *out, enum order_field tag, const char *text)
{
	order_put(out, tag, text, strlen(text) + 1);
}

struct order_value order_next(struct reader *body, enum order_field tag)
{
	struct order_header header;

	for (const uint8_t *bytes; (bytes = reader_bytes(body, sizeof(header)));) {
		memcpy(&header, bytes, sizeof(header));
		bytes = reader_bytes(body, header.size);
		if (bytes && header.tag == tag)
			return (struct order_value){ bytes, header.size };
	}
	return (struct order_value){};
}

struct order_value order_find(struct reader body, enum order_field tag)
{
	return order_next(&body, tag);
}

uint64_t order_number(struct reader body, enum order_field tag)
{
	struct order_value value = order_find(body, tag);
	uint64_t number = 0;

	if (value.size == sizeof(number))
		memcpy(&number, value.data, sizeof(number));
	return number;
}

const char *order_text(struct order_value value)
{
	return value.size && memchr(value.data, '\0', value.size) ? value.data : NULL;
}
