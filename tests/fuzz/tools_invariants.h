/* SPDX-License-Identifier: Apache-2.0 */
/* What holds of the tool gateway's parsers for any input. Shared by the fuzzer and the property
 * test.
 */
#pragma once

#include "agent/broker/mcp/event_stream.h"
#include "agent/broker/mcp/mirror.h"
#include "agent/broker/mcp/veil.h"
#include "agent/broker/mcp/vet.h"
#include "policy-compiler/json/schema.h"

struct dice {
	const uint8_t *next, *end;
};

static inline size_t roll(struct dice *dice, size_t bound)
{
	return dice->next < dice->end ? *dice->next++ % bound : 0;
}

/* Raw bytes seldom make JSON, so the same bytes also choose among the words that matter. */
static inline json_t *grow_value(struct dice *dice, int depth)
{
	static const char *const words[] = {
		"name",
		"Name",
		"arguments",
		"_meta",
		"tools",
		"inputRequests",
		"method",
		"cursor",
		"x-mcp-header",
		"traceparent",
		"progressToken",
		META_VERSION,
		"2026-07-28",
		"structuredContent",
		"type",
		"object",
		"string",
		"properties",
		"required",
		"items",
		"not",
		"anyOf",
		"oneOf",
		"if",
		"then",
		"enum",
		"const",
		"$ref",
		"#",
		"#/not",
		"pattern",
		"(a+)+$",
		"patternProperties",
		"unevaluatedProperties",
		"unevaluatedItems",
		"contains",
		"uniqueItems",
		"multipleOf",
		"minLength",
		"dependencies",
		"a",
		"\r\né ",
		"the 1234 pin",
		"é1234é",
	};
	static const double numbers[] = { 0, 1, -1, 0.1, 1234, 1e-7, 1e21, 5e-324, 1.7e308 };
	size_t kind = roll(dice, depth ? 8 : 4), count = kind > 3 ? roll(dice, 4) : 0;
	json_t *value;

	if (kind == 0)
		return json_boolean(roll(dice, 2));
	if (kind == 1)
		return json_real(numbers[roll(dice, ARRAY_SIZE(numbers))]);
	if (kind < 4)
		return json_string(words[roll(dice, ARRAY_SIZE(words))]);
	value = kind == 4 ? json_array() : json_object();
	while (count--) {
		const char *key = words[roll(dice, ARRAY_SIZE(words))];
		json_t *member = grow_value(dice, depth - 1);

		if (kind == 4)
			json_array_append_new(value, member);
		else
			json_object_set_new(value, key, member);
	}
	return value;
}

static inline bool survives_writing(const json_t *value)
{
	_cleanup_buffer_ struct buffer text = {};
	json_auto_t *again = NULL;

	json_write(&text, value);
	again = json_read(text.data, text.size, NULL);
	/* An integer beside a double of 20 digits is read as a double too. */
	return again && !strpbrk(text.data, "\r\n") &&
	       (json_check_plain(value, NULL) < 0 ||
	        !strcmp(json_hash(value).text, json_hash(again).text));
}

static inline const char *schema_fault_in(json_t *schema, const json_t *value)
{
	json_auto_t *negated = json_pack("{sO}", "not", schema);
	_cleanup_buffer_ struct buffer text = {};
	struct schema_fault fault;
	struct error err;
	int plain;

	if (schema_is_sound(schema, true, &fault) && !schema_is_sound(schema, false, &fault))
		return "a schema is sound only strictly";
	if (!schema_is_sound(schema, false, &fault))
		return NULL;
	plain = schema_validate(schema, value, &err);
	json_write(&text, schema);
	if (!plain && !strstr(text.data, "$ref") && !schema_validate(negated, value, &err))
		return "a value fits a schema and its negation";
	return NULL;
}

static inline const char *request_fault_in(const json_t *message, const json_t *schema)
{
	_cleanup_(strings_free) struct strings headers = {};
	const Terms__ToolServer server = TERMS__TOOL_SERVER__INIT;
	json_auto_t *request = NULL, *again = NULL;
	int code;

	request = vet_request(&server, message, &code, NULL);
	if (!request)
		return NULL;
	json_copy_member(request, message, "id");
	again = vet_request(&server, request, &code, NULL);
	json_object_del(request, "id");
	if (!json_equal(request, again) || json_check_plain(request, NULL) < 0)
		return "a vetted request does not pass again as it is";
	mirror_headers(request, schema, &headers);
	for (size_t i = 0; i < headers.count; i++)
		for (const char *at = headers.items[i]; *at; at++)
			if (*at < ' ' || *at > '~')
				return "a mirrored header is not plain ASCII";
	return NULL;
}

static inline bool masks_nothing(_unused_ char *text, _unused_ size_t size)
{
	return false;
}

static inline const char *result_fault_in(json_t *value)
{
	json_auto_t *result = json_pack("{so}", "structuredContent", json_deep_copy(value));
	json_auto_t *list = json_deep_copy(value);
	Terms__ToolServer server = TERMS__TOOL_SERVER__INIT;
	_cleanup_buffer_ struct buffer text = {};
	json_auto_t *again = NULL;

	if (json_is_object(list) && !vet_result(&server, "tools/list", list, NULL, NULL) &&
	    json_array_size(json_object_get(list, "tools")))
		return "a tool that nobody pinned is listed";
	server.redact = (char *[]){ "1234" };
	server.n_redact = 1;
	veil_object(&(struct veil){ &server, NULL, masks_nothing }, result);
	json_write(&text, result);
	again = json_loadb(text.data, text.size, JSON_ALLOW_NUL | JSON_DECODE_INT_AS_REAL, NULL);
	if (!again)
		return "a redacted result is no JSON";
	/* What is left of an escape is not in the text itself. */
	return strstr(text.data, "1234") && !strstr(text.data, "\\u00") ? "a match is left" : NULL;
}

static inline void collect_event(void *context, const char *data, size_t size)
{
	buffer_append(context, data, size);
	buffer_append(context, "\r", 1);
}

static inline void read_events(const char *text, size_t size, size_t step, struct buffer *out)
{
	_cleanup_(event_stream_free) struct event_stream stream = {};

	buffer_append(out, "", 0);
	for (size_t at = 0; at < size; at += step)
		event_stream_feed(&stream, text + at, MIN(step, size - at), size, collect_event,
		                  out);
}

static inline const char *stream_fault_in(const uint8_t *data, size_t size)
{
	static const char *const pieces[] = { "data:", "event:", "message", " ", "\r", "\n", "\n" };
	_cleanup_buffer_ struct buffer text = {}, whole = {}, split = {};

	for (size_t i = 0; i < size; i++) {
		if (data[i] < 64)
			buffer_append(&text, data + i, 1);
		else
			buffer_printf(&text, "%s", pieces[data[i] % ARRAY_SIZE(pieces)]);
	}
	read_events(text.data, text.size, text.size, &whole);
	read_events(text.data, text.size, 1 + size % 5, &split);
	return whole.size != split.size || memcmp(whole.data, split.data, whole.size)
	               ? "the events depend on where the stream is cut"
	               : NULL;
}

/* NULL, or what does not hold. */
static inline const char *tools_fault(const uint8_t *data, size_t size)
{
	static const char *const methods[] = { "tools/call", "tools/list", "initialize",
		                               "subscriptions/listen", "resources/read" };
	struct dice dice = { data, data + size };
	json_auto_t *message = rpc_call(methods[roll(&dice, ARRAY_SIZE(methods))], NULL);
	json_auto_t *schema = grow_value(&dice, 4);
	json_auto_t *value = rpc_read((const char *)data, size, NULL) ?: grow_value(&dice, 4);

	json_object_set_new(message, "id", json_integer(1));
	json_object_set(message, "params", value);
	if (!survives_writing(value))
		return "a value is not read back as it was written";
	return schema_fault_in(schema, value) ?: schema_fault_in(value, schema) ?:
	       request_fault_in(message, schema) ?: result_fault_in(value) ?: stream_fault_in(data, size);
}
