/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/detect/totals.h"

#include <ctype.h>

#include "base/alloc.h"

/* As a baseline spells it. A name in an event may come from anywhere. */
static struct sign normalise(const char *destination)
{
	struct sign sign = { "?" };

	for (size_t i = 0; destination[i] && i < SIGN_SIZE - 1; i++) {
		unsigned char letter = destination[i];

		sign.text[i] =
			(char)(isalnum(letter) || strchr(".:_-", letter) ? tolower(letter) : '?');
	}
	return sign;
}

struct total *totals_find(struct totals *totals, const char *destination)
{
	struct sign key = normalise(destination);
	struct total *total;
	const json_t *place;

	totals->index = totals->index ?: json_object();
	if (totals->count >= TOTALS_MAX && !json_object_get(totals->index, key.text))
		key = (struct sign){ "all-other-destinations" };
	place = json_object_get(totals->index, key.text);
	if (place)
		return totals->all[json_integer_value(place)];
	json_object_set_new(totals->index, key.text, json_integer((json_int_t)totals->count));
	total = *ARRAY_PUSH(totals->all, totals->count) = xcalloc(1, sizeof(*total));
	total->destination = key;
	return total;
}

struct total *totals_see(struct totals *totals, const Corpoclaw__Event *event, uint64_t *growth)
{
	struct total *total;
	uint64_t known;

	if (event->type_case == CORPOCLAW__EVENT__TYPE_TRAFFIC) {
		total = totals_find(totals, event->traffic->name);
		known = event->traffic->bytes_sent;
	} else if (event->type_case == CORPOCLAW__EVENT__TYPE_CONNECTION &&
	           !strcmp(event->connection->state, "closed")) {
		total = totals_find(totals, sign_destination(event->connection).text);
		known = total->closed = add_or_max(total->closed, event->connection->bytes_sent);
	} else {
		return NULL;
	}
	if (known <= total->bytes)
		return NULL;
	*growth = known - total->bytes;
	total->bytes = known;
	return total;
}

void totals_free(struct totals *totals)
{
	for (size_t i = 0; i < totals->count; i++)
		free(totals->all[i]);
	free((void *)totals->all);
	json_decref(totals->index);
	*totals = (struct totals){};
}
