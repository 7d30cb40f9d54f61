/* SPDX-License-Identifier: Apache-2.0 */
/* A JSON pointer in a URI's fragment, as RFC 6901 has it. */
#include <ctype.h>

#include "base/alloc.h"
#include "policy-compiler/json/schema.h"

static bool decode_percent(char *text)
{
	char *out = text;

	for (; *text; text++, out++) {
		*out = *text;
		if (*text != '%')
			continue;
		if (!isxdigit((unsigned char)text[1]) || !isxdigit((unsigned char)text[2]))
			return false;
		*out = (char)strtol((char[]){ text[1], text[2], '\0' }, NULL, 16);
		if (!*out)
			return false;
		text += 2;
	}
	*out = '\0';
	return true;
}

static const json_t *step_into(const json_t *value, char *step)
{
	char *out = step;

	if (json_is_array(value))
		return *step && !step[strspn(step, "0123456789")]
		               ? json_array_get(value, strtoul(step, NULL, 10))
		               : NULL;
	for (const char *at = step; *at; at++) {
		if (*at == '~' && (at[1] == '0' || at[1] == '1'))
			*out++ = *++at == '0' ? '~' : '/';
		else
			*out++ = *at;
	}
	*out = '\0';
	return json_object_get(value, step);
}

const json_t *schema_resolve(const json_t *root, const char *reference)
{
	_cleanup_free_ char *copy = xstrdup(reference);
	char *rest = copy;

	if (*copy != '#' || !decode_percent(copy) || strcmp(strsep(&rest, "/"), "#") != 0)
		return NULL;
	while (root && rest)
		root = step_into(root, strsep(&rest, "/"));
	return root;
}
