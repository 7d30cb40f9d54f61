/* SPDX-License-Identifier: Apache-2.0 */
#include "keys/members.h"

#include <stdint.h>
#include <string.h>

#include "evidence/base64.h"

json_t *member_parse_object(const char *text, size_t size, struct error *err)
{
	json_error_t why;
	json_t *value = json_loadb(text ?: "", size, JSON_REJECT_DUPLICATES, &why);

	if (json_is_object(value))
		return value;
	/* The library's own words quote the input. */
	if (value)
		error_format(err, 0, "it is not a JSON object");
	else
		error_format(err, 0, "it is not JSON from byte %d on", why.position);
	json_decref(value);
	return NULL;
}

char *member_canonical(const json_t *value)
{
	char *text = json_dumps(value, JSON_COMPACT | JSON_SORT_KEYS);

	if (!text)
		abort();
	return text;
}

json_t *member_of_base64(const void *data, size_t size)
{
	_cleanup_buffer_ struct buffer text = {};

	base64_encode(&text, data, size);
	return json_string(text.data ?: "");
}

json_t *member_of_base64url(const void *data, size_t size)
{
	_cleanup_buffer_ struct buffer text = {};

	base64url_encode(&text, data, size);
	return json_string(text.data ?: "");
}

bool member_read_base64(const json_t *value, struct buffer *out)
{
	return json_is_string(value) &&
	       base64_decode(out, json_string_value(value), json_string_length(value));
}

bool member_read_base64url(const json_t *value, struct buffer *out)
{
	return json_is_string(value) &&
	       base64url_decode(out, json_string_value(value), json_string_length(value));
}
