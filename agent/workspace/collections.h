/* SPDX-License-Identifier: Apache-2.0 */
/* A list and a map of byte strings. Zeroed, each is empty. */
#pragma once

#include <jansson.h>
#include <stdint.h>

#include "base/cleanup.h"

struct path_list {
	char **items; /* ends with NULL, unless it is NULL itself */
	size_t count;
};

/* Takes `text` over. */
void path_list_push(struct path_list *list, char *text);
/* Hands the last item to the caller; NULL when there is none. */
char *path_list_pop(struct path_list *list);
/* Copies a list that ends with NULL, or is NULL. */
void path_list_extend(struct path_list *list, const char *const *more);
void path_list_sort_unique(struct path_list *list);
void path_list_free(struct path_list *list);

struct string_map {
	json_t *table;
};

void string_map_set(struct string_map *map, const char *key, int64_t value);
/* 0 for a key that is not there. */
int64_t string_map_get(const struct string_map *map, const char *key, size_t length);
void string_map_free(struct string_map *map);

#define _cleanup_path_list_ _cleanup_(path_list_free)
#define _cleanup_string_map_ _cleanup_(string_map_free)
