/* SPDX-License-Identifier: Apache-2.0 */
#include "policy-compiler/requests.h"

#include "base/alloc.h"

int policy_parse_request(const char *text, struct buffer *out, struct error *err)
{
	const char *fault = request_pattern_normalise(text, out);

	if (fault)
		return error_set(
			err, EINVAL,
			"'%.80s' is not a request: it %s; write one like 'POST /v1/messages'", text,
			fault);
	if (out->size > REQUEST_SIZE_MAX)
		return error_set(err, EINVAL, "a request is too long: the limit is %d bytes",
		                 REQUEST_SIZE_MAX);
	return 0;
}

static bool covered(struct requests list, const char *request)
{
	for (size_t i = 0; i < list.count; i++)
		if (request_pattern_covers(list.items[i], request))
			return true;
	return false;
}

/* The list has room for one more, and does not cover it. */
static void insert(struct requests *list, char *request)
{
	size_t kept = 0;

	for (size_t i = 0; i < list->count; i++)
		if (!request_pattern_covers(request, list->items[i]))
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
		if (request_pattern_meet(a.items[i / b.count], b.items[i % b.count], &both) &&
		    !covered(all, both.data))
			insert(&all, arena_string(arena, both.data));
	}
	return all;
}
