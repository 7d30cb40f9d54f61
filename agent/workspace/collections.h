/* SPDX-License-Identifier: Apache-2.0 */
/* More to do with a list of strings, and a map from them to numbers. Zeroed, a map is empty. */
#pragma once

#include <jansson.h>
#include <stdint.h>

#include "base/cleanup.h"
#include "base/strings.h"

/* Hands the last item to the caller; NULL when there is none. */
char *strings_pop(struct strings *list);
/* Copies a list that ends with NULL, or is NULL. */
void strings_extend(struct strings *list, const char *const *more);
void strings_sort_unique(struct strings *list);

struct string_map {
	json_t *table;
};

void string_map_set(struct string_map *map, const char *key, int64_t value);
/* 0 for a key that is not there. */
int64_t string_map_get(const struct string_map *map, const char *key, size_t length);
void string_map_free(struct string_map *map);

#define _cleanup_strings_ _cleanup_(strings_free)
#define _cleanup_string_map_ _cleanup_(string_map_free)
