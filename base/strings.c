/* SPDX-License-Identifier: Apache-2.0 */
#include "base/strings.h"

#include <stdlib.h>

#include "base/alloc.h"

void strings_add(struct strings *strings, char *text)
{
	size_t used = strings->count + 1; /* with the NULL */

	if (!strings->items)
		strings->items = (char **)xcalloc(1, sizeof(char *));
	*ARRAY_PUSH(strings->items, used) = NULL;
	strings->items[strings->count++] = text;
}

const char *const *strings_list(const struct strings *strings)
{
	static const char *const empty[1];

	return strings->items ? (const char *const *)strings->items : empty;
}

bool strings_have(const struct strings *strings, const char *text)
{
	for (size_t i = 0; i < strings->count; i++)
		if (!strcmp(strings->items[i], text))
			return true;
	return false;
}

void strings_add_once(struct strings *strings, const char *text)
{
	if (!strings_have(strings, text))
		strings_add(strings, xstrdup(text));
}

void strings_free(struct strings *strings)
{
	for (size_t i = 0; i < strings->count; i++)
		free(strings->items[i]);
	free((void *)strings->items);
	*strings = (struct strings){};
}

bool strings_equal(const char *const *a, const char *const *b)
{
	if (!a || !b)
		return a == b;
	for (; *a && *b; a++, b++)
		if (strcmp(*a, *b) != 0)
			return false;
	return !*a && !*b;
}
