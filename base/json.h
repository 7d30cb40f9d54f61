/* SPDX-License-Identifier: Apache-2.0 */
/* For those who link jansson. */
#pragma once

#include <jansson.h>

/* "" unless there is such a member, and it is a string. */
static inline const char *json_member_text(const json_t *object, const char *key)
{
	return json_string_value(json_object_get(object, key)) ?: "";
}
