/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/broker/proxy/headers.h"

#include <ctype.h>
#include <string.h>

#include "base/alloc.h"

static bool is_named(const struct header *header, const char *name)
{
	return (*header->name | 0x20) == (*name | 0x20) && !strcasecmp(header->name, name);
}

static char *keep(struct headers *headers, char *text)
{
	strings_add(&headers->owned, text);
	return text;
}

const char *headers_get(const struct headers *headers, const char *name)
{
	struct buffer joined = {};
	const char *first = NULL;

	for (size_t i = 0; i < headers->count; i++) {
		const struct header *header = &headers->items[i];

		if (!is_named(header, name))
			continue;
		if (first)
			buffer_printf(&joined, "%s, %s", joined.size ? "" : first, header->value);
		else
			first = header->value;
	}
	return joined.size ? keep((struct headers *)headers, joined.data) : first;
}

void headers_set(struct headers *headers, const char *name, const char *value)
{
	size_t kept = 0;
	char *copy;

	for (size_t i = 0; i < headers->count; i++)
		if (!is_named(&headers->items[i], name))
			headers->items[kept++] = headers->items[i];
	headers->count = kept;
	if (!value)
		return;
	copy = keep(headers, xstrdup(value));
	for (char *at = copy; *at; at++)
		if (iscntrl((unsigned char)*at))
			*at = ' ';
	*ARRAY_PUSH(headers->items, headers->count) =
		(struct header){ keep(headers, xstrdup(name)), copy };
}

static bool list_has(const char *list, const char *word)
{
	for (size_t size; list && *(list += strspn(list, ", \t")); list += size) {
		size = strcspn(list, ", \t");
		if (!strncasecmp(list, word, size) && !word[size])
			return true;
	}
	return false;
}

bool headers_have_word(const struct headers *headers, const char *name, const char *word)
{
	return list_has(headers_get(headers, name), word);
}

void headers_drop_hop_by_hop(struct headers *headers)
{
	static const char *const always[] = {
		"connection", "content-length",    "http2-settings",
		"keep-alive", "proxy-connection",  "te",
		"trailer",    "transfer-encoding", "upgrade",
	};
	const char *named = headers_get(headers, "connection");
	size_t kept = 0;

	for (size_t i = 0; i < headers->count; i++) {
		bool dropped = list_has(named, headers->items[i].name);

		for (size_t j = 0; !dropped && j < ARRAY_SIZE(always); j++)
			dropped = is_named(&headers->items[i], always[j]);
		if (!dropped)
			headers->items[kept++] = headers->items[i];
	}
	headers->count = kept;
}

void header_write(struct buffer *out, const char *name, const char *value)
{
	size_t name_size = strlen(name), value_size = strlen(value);
	char *at = buffer_extend(out, name_size + value_size + 4);

	at = mempcpy(mempcpy(at, name, name_size), ": ", 2);
	memcpy(mempcpy(at, value, value_size), "\r\n", sizeof("\r\n"));
}

void headers_write(const struct headers *headers, struct buffer *out)
{
	for (size_t i = 0; i < headers->count; i++)
		header_write(out, headers->items[i].name, headers->items[i].value);
}

void headers_free(struct headers *headers)
{
	free(headers->items);
	strings_free(&headers->owned);
	*headers = (struct headers){};
}
