/* SPDX-License-Identifier: Apache-2.0 */
/* A list and a map of byte strings. Zeroed, each is empty. */
#pragma once

#include <jansson.h>
#include <stdint.h>

#include "base/cleanup.h"

struct names {
	char **items; /* ends with NULL, unless it is NULL itself */
	size_t count;
};

/* Takes `text` over. */
void names_push(struct names *list, char *text);
/* Hands the last item to the caller; NULL when there is none. */
char *names_pop(struct names *list);
/* Copies a list that ends with NULL, or is NULL. */
void names_extend(struct names *list, const char *const *more);
void names_sort_unique(struct names *list);
void names_free(struct names *list);

struct string_map {
	json_t *table;
};

void string_map_set(struct string_map *map, const char *key, int64_t value);
/* 0 for a key that is not there. */
int64_t string_map_get(const struct string_map *map, const char *key, size_t length);
void string_map_free(struct string_map *map);

#define _cleanup_names_ _cleanup_(names_free)
#define _cleanup_string_map_ _cleanup_(string_map_free)
