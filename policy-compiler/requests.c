/* SPDX-License-Identifier: Apache-2.0 */
#include "policy-compiler/requests.h"

#include <ctype.h>
#include <string.h>

#include "base/alloc.h"

/* A method, or a segment with its slash. Empty at a pattern's end. */
struct piece {
	const char *text;
	size_t size;
};

static struct piece take_piece(const char **at)
{
	struct piece piece = { *at, **at ? 1 + strcspn(*at + 1, " /") : 0 };

	*at += piece.size;
	*at += **at == ' ';
	return piece;
}

static bool piece_is(struct piece piece, const char *text)
{
	return piece.size == strlen(text) && !memcmp(piece.text, text, piece.size);
}

static bool piece_covers(struct piece wide, struct piece narrow)
{
	if (piece_is(wide, "/*"))
		return narrow.size > 1 && !piece_is(narrow, "/**");
	return piece_is(wide, "*") ||
	       (wide.size == narrow.size && !memcmp(wide.text, narrow.text, wide.size));
}

static const char *append_segment(struct piece piece, bool last, struct buffer *out)
{
	size_t start = out->size;

	if (memchr(piece.text, '*', piece.size) && !piece_is(piece, "/*") &&
	    !(last && piece_is(piece, "/**")))
		return "'*' stands for a whole segment, and '**' only for the path's end";
	for (const char *at = piece.text; at < piece.text + piece.size; at++) {
		unsigned char byte = *at;
		bool escaped = byte == '%';

		if (escaped && !(isxdigit((unsigned char)at[1]) && isxdigit((unsigned char)at[2])))
			return "'%' needs two hexadecimal digits";
		if (escaped) {
			byte = strtoul((char[]){ at[1], at[2], 0 }, NULL, 16);
			at += 2;
		}
		if (byte > '~' || (escaped && !isalnum(byte) && !(byte && strchr("-._~", byte))))
			buffer_printf(out, "%%%02X", byte);
		else
			buffer_append(out, &byte, 1);
	}
	if (!strcmp(out->data + start, "/.") || !strcmp(out->data + start, "/..") ||
	    (piece.size == 1 && !last))
		return "write the path without '.', '..' or '//'";
	return NULL;
}

int policy_parse_request(const char *text, struct buffer *out, struct error *err)
{
	const char *at = text, *path, *fault = NULL;

	for (; isalpha((unsigned char)*at); at++)
		buffer_printf(out, "%c", toupper((unsigned char)*at));
	if (*text == '*')
		buffer_append(out, at++, 1);
	path = at + strspn(at, " ");
	if (at == text || path == at || *path != '/' || strpbrk(path, " ?#\\"))
		fault = "write a method and a path without a query, such as 'POST /v1/messages'";
	buffer_append(out, " ", 1);
	while (!fault && *path) {
		struct piece piece = take_piece(&path);

		fault = append_segment(piece, !*path, out);
	}
	if (fault)
		return error_set(err, EINVAL, "'%.80s' is not a request; %s", text, fault);
	if (out->size > REQUEST_SIZE_MAX)
		return error_set(err, EINVAL, "a request is too long: the limit is %d bytes",
		                 REQUEST_SIZE_MAX);
	return 0;
}

bool request_covers(const char *wide, const char *narrow)
{
	while (*wide || *narrow) {
		struct piece piece = take_piece(&wide);

		if (piece_is(piece, "/**"))
			return true;
		if (!piece_covers(piece, take_piece(&narrow)))
			return false;
	}
	return true;
}

/* `**` stands only at the end, so what two patterns share is again one pattern. */
static bool append_common(const char *a, const char *b, struct buffer *out)
{
	while (*a || *b) {
		struct piece first = take_piece(&a), second = take_piece(&b);

		if (piece_is(first, "/**") || piece_is(second, "/**")) {
			buffer_printf(out, "%s", piece_is(first, "/**") ? second.text : first.text);
			return true;
		}
		if (piece_covers(first, second))
			first = second;
		else if (!piece_covers(second, first))
			return false;
		buffer_printf(out, "%.*s%s", (int)first.size, first.text, out->size ? "" : " ");
	}
	return true;
}

static bool covered(struct requests list, const char *request)
{
	for (size_t i = 0; i < list.count; i++)
		if (request_covers(list.items[i], request))
			return true;
	return false;
}

/* The list has room for one more, and does not cover it. */
static void insert(struct requests *list, char *request)
{
	size_t kept = 0;

	for (size_t i = 0; i < list->count; i++)
		if (!request_covers(request, list->items[i]))
			list->items[kept++] = list->items[i];
	list->count = kept + 1;
	for (; kept && strcmp(list->items[kept - 1], request) > 0; kept--)
		list->items[kept] = list->items[kept - 1];
	list->items[kept] = request;
}

struct requests requests_either(struct arena *arena, struct requests a, struct requests b)
{
	struct requests all = { arena_alloc(arena, (a.count + b.count) * sizeof(char *)), 0 };

	for (size_t i = 0; i < a.count + b.count; i++) {
		char *request = i < a.count ? a.items[i] : b.items[i - a.count];

		if (!covered(all, request))
			insert(&all, request);
	}
	return all;
}

struct requests requests_common(struct arena *arena, struct requests a, struct requests b)
{
	size_t room = MIN(a.count * b.count, REQUESTS_MAX);
	struct requests all = { arena_alloc(arena, room * sizeof(char *)), 0 };
	_cleanup_buffer_ struct buffer both = {};

	for (size_t i = 0; i < a.count * b.count && all.count < room; i++) {
		buffer_truncate(&both, 0);
		if (append_common(a.items[i / b.count], b.items[i % b.count], &both) &&
		    !covered(all, both.data))
			insert(&all, arena_string(arena, both.data));
	}
	return all;
}
