/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/broker/mcp/rpc.h"

#include "base/text.h"

#define VALUE_WEIGHT 256 /* jansson's empty object, and its place in another */

static size_t count_values(const char *text, size_t size)
{
	bool quoted = false;
	size_t count = 1;

	for (size_t at = 0; at < size; at++) {
		if (text[at] == '"')
			quoted = !quoted;
		else if (quoted)
			at += text[at] == '\\';
		else
			count += text[at] == ',' || text[at] == '[' || text[at] == '{';
	}
	return count;
}

size_t rpc_weight(const char *text, size_t size)
{
	return size + count_values(text, size) * VALUE_WEIGHT;
}

json_t *rpc_read(const char *text, size_t size, struct error *err)
{
	size_t mark = text_mark_size(text, size);

	if (count_values(text, size) <= RPC_VALUES_MAX)
		return json_read(mark ? text + mark : text, size - mark, err);
	error_format(err, 0, "1:1: it has over %d values", RPC_VALUES_MAX);
	return NULL;
}

bool rpc_is_id(const json_t *value)
{
	return json_is_integer(value) ||
	       (json_plain_string(value) && json_string_length(value) <= RPC_ID_MAX);
}

enum rpc_kind rpc_kind(const json_t *message)
{
	const json_t *id = json_object_get(message, "id");
	const json_t *params = json_object_get(message, "params");
	const json_t *result = json_object_get(message, "result");
	const json_t *error = json_object_get(message, "error");

	if (!json_is_word(json_object_get(message, "jsonrpc"), "2.0"))
		return RPC_MALFORMED;
	if (json_object_get(message, "method")) {
		if (!*rpc_method(message) || result || error ||
		    (params && !json_is_object(params) && !json_is_null(params)))
			return RPC_MALFORMED;
		if (!id)
			return RPC_NOTIFICATION;
		return rpc_is_id(id) ? RPC_REQUEST : RPC_MALFORMED;
	}
	if (json_is_object(error) && !result)
		return !id || json_is_null(id) || rpc_is_id(id) ? RPC_RESPONSE : RPC_MALFORMED;
	return json_is_object(result) && !error && rpc_is_id(id) ? RPC_RESPONSE : RPC_MALFORMED;
}

json_t *rpc_call(const char *method, json_t *params)
{
	return json_pack("{ss, ss, so*}", "jsonrpc", "2.0", "method", method, "params", params);
}

json_t *rpc_result(json_t *id, json_t *result)
{
	return json_pack("{ss, sO?, so}", "jsonrpc", "2.0", "id", id, "result", result);
}

json_t *rpc_error(json_t *id, int code, json_t *message)
{
	return json_pack("{ss, sO?, s{si, so}}", "jsonrpc", "2.0", "id", id, "error", "code", code,
	                 "message", message);
}

json_t *rpc_tool_error(json_t *id, bool stateless, json_t *text)
{
	return rpc_result(id, json_pack("{s[{ss, so}], sb, ss*}", "content", "type", "text", "text",
	                                text, "isError", true, "resultType",
	                                stateless ? "complete" : NULL));
}

json_t *rpc_words(const char *format, ...)
{
	_cleanup_buffer_ struct buffer text = {};
	char words[sizeof(struct error)];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(words, sizeof(words), format, arguments);
	va_end(arguments);
	buffer_printf(&text, "CorpoClaw: ");
	text_escape_message(&text, words);
	return json_string(text.data);
}

void json_copy_member(json_t *to, const json_t *from, const char *key)
{
	json_t *member = json_object_get(from, key);

	if (member)
		json_object_set(to, key, member);
}

/* In `shape`, 9 is a digit and f a hexadecimal one. */
static bool has_shape(const char *text, const char *shape)
{
	for (; text && *shape; text++, shape++) {
		bool digit = *text >= '0' && *text <= '9';

		if (*shape == 'f' ? !digit && (*text < 'a' || *text > 'f')
		                  : *text != *shape && !(*shape == '9' && digit))
			return false;
	}
	return text && !*text;
}

bool rpc_is_version(const char *text)
{
	return has_shape(text, "9999-99-99");
}

bool rpc_is_traceparent(const char *text)
{
	return has_shape(text, "00-ffffffffffffffffffffffffffffffff-ffffffffffffffff-ff") &&
	       strspn(text + 3, "0") < 32 && strspn(text + 36, "0") < 16;
}
