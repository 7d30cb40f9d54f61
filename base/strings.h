/* SPDX-License-Identifier: Apache-2.0 */
/* A growing, NULL-terminated list of strings that it owns. A zeroed struct is empty. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <string.h>

struct strings {
	char **items;
	size_t count;
};

/* Takes `text`. */
void strings_add(struct strings *strings, char *text);
/* Adds a copy, unless the list has one. It looks at each item. */
void strings_add_once(struct strings *strings, const char *text);
/* Never NULL. */
const char *const *strings_list(const struct strings *strings);
bool strings_have(const struct strings *strings, const char *text);
void strings_free(struct strings *strings);

/* For qsort() and bsearch() over any array of strings. */
static inline int strings_compare(const void *a, const void *b)
{
	return strcmp(*(const char *const *)a, *(const char *const *)b);
}

/* Of two lists that end with NULL. No list at all equals only another such. */
bool strings_equal(const char *const *a, const char *const *b);
