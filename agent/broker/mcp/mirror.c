/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/broker/mcp/mirror.h"

#include "base/alloc.h"
#include "base/text.h"
#include "evidence/base64.h"

#define OPENING "=?base64?"
#define TOKEN_BYTES "!#$%&'*+-.^_`|~0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"

static char *in_base64(const char *text)
{
	_cleanup_buffer_ struct buffer encoded = {};

	base64_encode(&encoded, text, strlen(text));
	return xasprintf(OPENING "%s?=", encoded.data);
}

static char *header_value(const char *text)
{
	bool plain = *text && *text != ' ' && strchr(text, '\0')[-1] != ' ' &&
	             !text_starts_with(text, OPENING);

	for (const char *at = text; *at; at++)
		plain &= *at >= ' ' && *at <= '~';
	return plain ? xstrdup(text) : in_base64(text);
}

static const char *subject_of(const json_t *message)
{
	if (rpc_is(message, "tools/call") || rpc_is(message, "prompts/get"))
		return json_plain_string(rpc_param(message, "name"));
	return rpc_is(message, "resources/read") ? json_plain_string(rpc_param(message, "uri"))
	                                         : NULL;
}

static void mirror_arguments(const json_t *schema, const json_t *arguments, struct strings *out)
{
	json_t *property;
	const char *key;

	json_object_foreach(json_object_get(schema, "properties"), key, property) {
		const char *name = json_plain_string(json_object_get(property, "x-mcp-header"));
		const json_t *value = json_object_get(arguments, key);
		_cleanup_buffer_ struct buffer text = {};

		if (json_is_object(value))
			mirror_arguments(property, value, out);
		if (json_is_number(value) || json_is_boolean(value))
			json_write(&text, value);
		if (!name || !*name || name[strspn(name, TOKEN_BYTES)] ||
		    (!text.size && !json_is_string(value)))
			continue;
		strings_add(out, xasprintf("mcp-param-%s", name));
		strings_add(out, header_value(text.data ?: json_string_value(value)));
	}
}

void mirror_headers(const json_t *request, const json_t *input_schema, struct strings *out)
{
	const char *subject = subject_of(request);

	strings_add(out, xstrdup("mcp-method"));
	strings_add(out, header_value(rpc_method(request)));
	if (subject) {
		strings_add(out, xstrdup("mcp-name"));
		strings_add(out, header_value(subject));
	}
	mirror_arguments(input_schema, rpc_param(request, "arguments"), out);
}

bool mirror_agrees(const json_t *message, const char *method, const char *name)
{
	const char *subject = subject_of(message);
	_cleanup_free_ char *encoded = *name && subject ? in_base64(subject) : NULL;

	return (!*method || rpc_is(message, method)) &&
	       (!encoded || !strcmp(name, subject) || !strcmp(name, encoded));
}
