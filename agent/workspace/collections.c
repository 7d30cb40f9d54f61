/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/workspace/collections.h"

#include "base/alloc.h"
#include "base/strings.h"

char *strings_pop(struct strings *list)
{
	if (!list->count)
		return NULL;
	list->count--;
	return TAKE_PTR(list->items[list->count]);
}

void strings_extend(struct strings *list, const char *const *more)
{
	for (; more && *more; more++)
		strings_add(list, xstrdup(*more));
}

void strings_sort_unique(struct strings *list)
{
	size_t kept = 1;

	if (!list->count)
		return;
	qsort((void *)list->items, list->count, sizeof(char *), strings_compare);
	for (size_t i = 1; i < list->count; i++) {
		if (strcmp(list->items[i], list->items[kept - 1]) != 0)
			list->items[kept++] = list->items[i];
		else
			free(list->items[i]);
	}
	list->items[kept] = NULL;
	list->count = kept;
}

/* A JSON object is a hash table with a random seed, which is what hostile names call for. */
void string_map_set(struct string_map *map, const char *key, int64_t value)
{
	if (!map->table)
		map->table = json_object();
	if (json_object_set_new_nocheck(map->table, key, json_integer(value)) < 0)
		abort();
}

int64_t string_map_get(const struct string_map *map, const char *key, size_t length)
{
	return json_integer_value(json_object_getn(map->table, key, length));
}

void string_map_free(struct string_map *map)
{
	json_decref(TAKE_PTR(map->table));
}
