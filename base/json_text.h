/* SPDX-License-Identifier: Apache-2.0 */
/* Text of any origin as JSON, which takes only UTF-8. Each returns a new reference. */
#pragma once

#include <jansson.h>

#include "base/text.h"

/* Through text_escaped(). NULL for NULL. */
static inline json_t *json_escaped(const char *text)
{
	_cleanup_free_ char *escaped = text ? text_escaped(text) : NULL;

	return json_string(escaped);
}

/* Through text_escape_message(). */
static inline json_t *json_shown(const char *message)
{
	_cleanup_buffer_ struct buffer shown = {};

	text_escape_message(&shown, message);
	return json_string(shown.data ?: "");
}

/* As it is if it is UTF-8, and else escaped. */
static inline json_t *json_verbatim(const char *text)
{
	return json_string(text) ?: json_escaped(text);
}

/* An array, without those that are not UTF-8. */
static inline json_t *json_texts(char *const *texts, size_t count)
{
	json_t *array = json_array();

	for (size_t i = 0; i < count; i++)
		json_array_append_new(array, json_string(texts[i]));
	return array;
}
