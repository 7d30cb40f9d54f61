/* SPDX-License-Identifier: Apache-2.0 */
/* For those who link jansson. */
#pragma once

#include <jansson.h>
#include <stdlib.h>

#include "base/alloc.h"
#include "base/strings.h"

/* "" unless there is such a member, and it is a string. */
static inline const char *json_member_text(const json_t *object, const char *key)
{
	return json_string_value(json_object_get(object, key)) ?: "";
}

/* The list ends with NULL. The caller frees the list alone. */
static inline const char **json_sorted_keys(json_t *object)
{
	const char **keys = (const char **)xcalloc(json_object_size(object) + 1, sizeof(*keys));
	size_t count = 0;

	for (void *at = json_object_iter(object); at; at = json_object_iter_next(object, at))
		keys[count++] = json_object_iter_key(at);
	qsort((void *)keys, count, sizeof(*keys), strings_compare);
	return keys;
}
