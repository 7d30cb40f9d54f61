/* SPDX-License-Identifier: Apache-2.0 */
#include "evidence/event_json.h"

#include <ctype.h>

#include "base/alloc.h"
#include "base/json_text.h"
#include "base/text.h"
#include "evidence/event_time.h"

static const ProtobufCFieldDescriptor *type_field(const Corpoclaw__Event *event)
{
	return protobuf_c_message_descriptor_get_field(&corpoclaw__event__descriptor,
	                                               event->type_case);
}

static bool is_type_field(const ProtobufCFieldDescriptor *field)
{
	return field->flags & PROTOBUF_C_FIELD_FLAG_ONEOF &&
	       field->quantifier_offset == offsetof(Corpoclaw__Event, type_case);
}

const char *event_type_name(const Corpoclaw__Event *event)
{
	const ProtobufCFieldDescriptor *field = type_field(event);

	return field ? field->name : "unknown";
}

const char **event_type_names(void)
{
	const ProtobufCMessageDescriptor *schema = &corpoclaw__event__descriptor;
	const char **names = (const char **)xcalloc(schema->n_fields + 1, sizeof(*names));

	for (size_t i = 0, count = 0; i < schema->n_fields; i++)
		if (is_type_field(&schema->fields[i]))
			names[count++] = schema->fields[i].name;
	return names;
}

static json_t *bytes_to_json(const ProtobufCBinaryData *bytes)
{
	_cleanup_buffer_ struct buffer text = {};

	text_escape(&text, bytes->data, bytes->len);
	return json_stringn(text.data, text.size);
}

static json_t *unsigned_to_json(uint64_t number)
{
	return number <= INT64_MAX ? json_integer((json_int_t)number) : json_real((double)number);
}

/* VERDICT_ALLOW of the enum Verdict becomes "allow". */
static json_t *enum_to_json(const ProtobufCEnumDescriptor *schema, int number)
{
	const ProtobufCEnumValue *value = protobuf_c_enum_descriptor_get_value(schema, number);
	_cleanup_free_ char *word = NULL;
	const char *type = schema->short_name, *rest;

	if (!value)
		return json_integer(number);
	word = text_lower(xstrdup(value->name));
	for (rest = word; *rest && (*rest == '_' || *rest == tolower(*type)) && *type; rest++)
		type += *rest != '_';
	return json_string(!*type && *rest == '_' ? rest + 1 : word);
}

static void add_fields(json_t *object, const ProtobufCMessage *message, bool lift);

json_t *message_to_json(const ProtobufCMessage *message)
{
	json_t *object = message ? json_object() : json_null();

	add_fields(object, message, false);
	return object;
}

/* Converts the value at *at, and moves on to where an array would have the next. */
static json_t *value_to_json(const ProtobufCFieldDescriptor *field, const char **at)
{
#define NEXT(type) (*(const __typeof__(type) *)((*at += sizeof(type)) - sizeof(type)))
	switch (field->type) {
	case PROTOBUF_C_TYPE_INT32:
	case PROTOBUF_C_TYPE_SINT32:
	case PROTOBUF_C_TYPE_SFIXED32:
		return json_integer(NEXT(int32_t));
	case PROTOBUF_C_TYPE_INT64:
	case PROTOBUF_C_TYPE_SINT64:
	case PROTOBUF_C_TYPE_SFIXED64:
		return json_integer(NEXT(int64_t));
	case PROTOBUF_C_TYPE_UINT32:
	case PROTOBUF_C_TYPE_FIXED32:
		return json_integer(NEXT(uint32_t));
	case PROTOBUF_C_TYPE_UINT64:
	case PROTOBUF_C_TYPE_FIXED64:
		return unsigned_to_json(NEXT(uint64_t));
	case PROTOBUF_C_TYPE_FLOAT:
		return json_real(NEXT(float)) ?: json_null();
	case PROTOBUF_C_TYPE_DOUBLE:
		return json_real(NEXT(double)) ?: json_null();
	case PROTOBUF_C_TYPE_BOOL:
		return json_boolean(NEXT(protobuf_c_boolean));
	case PROTOBUF_C_TYPE_ENUM:
		return enum_to_json(field->descriptor, NEXT(int));
	case PROTOBUF_C_TYPE_STRING:
		return json_shown(NEXT(char *) ?: "");
	case PROTOBUF_C_TYPE_BYTES:
		return bytes_to_json(&NEXT(ProtobufCBinaryData));
	case PROTOBUF_C_TYPE_MESSAGE:
		return message_to_json(NEXT(void *));
	}
	return json_null();
#undef NEXT
}

static json_t *field_to_json(const ProtobufCMessage *message, const ProtobufCFieldDescriptor *field)
{
	const char *at = (const char *)message + field->offset;
	size_t count;
	json_t *array;

	if (field->label != PROTOBUF_C_LABEL_REPEATED)
		return value_to_json(field, &at);
	count = *(const size_t *)((const char *)message + field->quantifier_offset);
	at = *(const char *const *)at;
	array = json_array();
	while (count--)
		json_array_append_new(array, value_to_json(field, &at));
	return array;
}

/* With `lift`, the fields of the event's type and of its Decision join `object` itself. */
static void add_fields(json_t *object, const ProtobufCMessage *message, bool lift)
{
	const char *base = (const char *)message;

	for (size_t i = 0; message && i < message->descriptor->n_fields; i++) {
		const ProtobufCFieldDescriptor *field = &message->descriptor->fields[i];
		bool in_oneof = field->flags & PROTOBUF_C_FIELD_FLAG_ONEOF;

		if (in_oneof && *(const uint32_t *)(base + field->quantifier_offset) != field->id)
			continue;
		if (lift && field->type == PROTOBUF_C_TYPE_MESSAGE &&
		    field->label != PROTOBUF_C_LABEL_REPEATED &&
		    (in_oneof || field->descriptor == &corpoclaw__decision__descriptor))
			add_fields(object, *(const ProtobufCMessage *const *)(base + field->offset),
			           true);
		else if (!json_object_get(object, field->name))
			json_object_set_new(object, field->name, field_to_json(message, field));
	}
}

/* Evidence that was made before these fields has to read the same, so they show only when set. */
static void hide_later_fields(json_t *object, const char *type)
{
	static const char *const later[][2] = {
		{ "admin", "fleet" },
		{ "admin", "sandboxes" },
		{ "connection", "peer_sandbox" },
		{ "connection", "peer_tenant" },
		{ "start", "added" },
		{ "start", "models" },
		{ "start", "spiffe_id" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(later); i++) {
		const json_t *value =
			strcmp(type, later[i][0]) ? NULL : json_object_get(object, later[i][1]);

		if (value && !json_is_object(value) && !json_array_size(value) &&
		    !json_string_length(value) && !json_integer_value(value))
			json_object_del(object, later[i][1]);
	}
}

json_t *log_record_to_json(const struct log_record *record, const Corpoclaw__Event *event)
{
	json_t *object = json_object();

	json_object_set_new(object, "sequence", unsigned_to_json(record->fields.sequence));
	json_object_set_new(object, "time", json_string(event_time_format(event->time_ns, 9).text));
	json_object_set_new(object, "type", json_string(event_type_name(event)));
	json_object_set_new(object, "tenant_sequence",
	                    unsigned_to_json(record->fields.tenant_sequence));
	add_fields(object, &event->base, true);
	if (!event->shadow)
		json_object_del(object, "shadow");
	hide_later_fields(object, event_type_name(event));
	json_object_del(object, "time_ns"); /* too wide for readers that use doubles */
	json_object_set_new(object, "id", json_string(hash_hex(&record->hash).text));
	if (log_record_lacks_personal(record))
		json_object_set_new(object, "erased", json_true());
	return object;
}
