/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/cni/json_text.h"

#include <string.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/text.h"

#define FLAGS (JSON_ALLOW_NUL | JSON_DECODE_INT_AS_REAL)
#define BLANKS " \t\r\n"

json_t *json_text_parse(const char *path, const struct buffer *text, struct error *err)
{
	const char *data = text->data ?: "";
	size_t mark = text_mark_size(data, text->size);
	json_t *root = NULL;
	json_error_t error;

	if (memchr(data, '\0', text->size)) {
		error_format(err, 0, "%s:1:1: it has a NUL byte, so it is not JSON", path);
		return NULL;
	}
	root = json_loadb(data + mark, text->size - mark, FLAGS | JSON_REJECT_DUPLICATES, &error);
	if (json_is_object(root))
		return root;
	if (root)
		error_format(err, 0, "%s:1:1: expected an object, not a list", path);
	else
		error_format(err, 0, "%s:%d:%d: %s", path, MAX(error.line, 1), MAX(error.column, 1),
		             error.text);
	json_decref(root);
	return NULL;
}

const char *json_text_string(const json_t *object, const char *key)
{
	const json_t *value = json_object_get(object, key);
	const char *text = json_string_value(value);

	return text && strlen(text) == json_string_length(value) ? text : NULL;
}

static size_t skip(const struct buffer *text, size_t at, const char *bytes)
{
	return at + strspn(text->data + at, bytes);
}

static json_t *value_at(const struct buffer *text, size_t at, size_t *end)
{
	json_error_t error;
	json_t *value = json_loadb(text->data + at, text->size - at,
	                           FLAGS | JSON_DECODE_ANY | JSON_DISABLE_EOF_CHECK, &error);

	*end = at + (size_t)error.position;
	return value;
}

size_t json_text_root(const struct buffer *text)
{
	return skip(text, text_mark_size(text->data, text->size), BLANKS);
}

bool json_text_next(const struct buffer *text, size_t parent, struct json_item *item)
{
	size_t at = skip(text, item->end ?: parent + 1, BLANKS ",");

	if (!strchr("[{", text->data[parent]) || strchr("]}", text->data[at]))
		return false;
	item->start = at;
	if (text->data[parent] == '{') {
		json_decref(value_at(text, at, &at));
		at = skip(text, at, BLANKS ":");
	}
	item->value = at;
	json_decref(value_at(text, at, &item->end));
	return true;
}

bool json_text_member(const struct buffer *text, size_t parent, const char *key,
                      struct json_item *out)
{
	*out = (struct json_item){};
	while (text->data[parent] == '{' && json_text_next(text, parent, out)) {
		size_t end;
		json_auto_t *name = value_at(text, out->start, &end);

		if (!strcmp(json_string_value(name), key))
			return true;
	}
	return false;
}

static size_t blanks_before(const struct buffer *text, size_t at)
{
	while (strchr(BLANKS, text->data[at - 1]))
		at--;
	return at;
}

void json_text_append(struct buffer *text, size_t parent, const char *item)
{
	_cleanup_free_ char *added = NULL;
	struct json_item last = {};
	size_t indent;

	while (json_text_next(text, parent, &last))
		;
	if (!last.end) {
		text_splice(text, parent + 1, parent + 1, item);
		return;
	}
	indent = blanks_before(text, last.start);
	added = xasprintf(",%.*s%s", (int)(last.start - indent), text->data + indent, item);
	text_splice(text, last.end, last.end, added);
}

void json_text_remove(struct buffer *text, size_t parent, const struct json_item *item)
{
	size_t before = blanks_before(text, item->start) - 1, after = skip(text, item->end, BLANKS);

	if (before != parent)
		text_splice(text, before, item->end, "");
	else if (text->data[after] == ',')
		text_splice(text, item->start, skip(text, after + 1, BLANKS), "");
	else
		text_splice(text, item->start, item->end, "");
}

void json_text_remove_nth(struct buffer *text, size_t parent, size_t index)
{
	struct json_item item = {};

	for (size_t step = 0; step <= index; step++)
		json_text_next(text, parent, &item);
	json_text_remove(text, parent, &item);
}

void text_splice(struct buffer *text, size_t start, size_t end, const char *replacement)
{
	_cleanup_buffer_ struct buffer old = *text;
	const char *data = old.data ?: "";

	*text = (struct buffer){};
	buffer_append(text, data, start);
	buffer_append(text, replacement, strlen(replacement));
	buffer_append(text, data + end, old.size - end);
}
