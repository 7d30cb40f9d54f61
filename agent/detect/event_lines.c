/* SPDX-License-Identifier: Apache-2.0 */
/* The inverse of evidence/event_json.c, and like it driven by the schema. */
#include "agent/detect/event_lines.h"

#include <ctype.h>
#include <jansson.h>
#include <string.h>

#include "base/text.h"
#include "evidence/event_time.h"

struct reading {
	struct arena *arena;
	const char *bad_field;
};

static void *read_message(struct reading *reading, const ProtobufCMessageDescriptor *type,
                          const json_t *object, bool lifted);

/* Undoes text_escape(). */
static ProtobufCBinaryData unescape(struct arena *arena, const char *text)
{
	ProtobufCBinaryData bytes = { 0, arena_alloc(arena, strlen(text) + 1) };

	for (; *text; text++) {
		uint8_t byte = *text;

		if (byte == '\\' && text[1] == 'x' && isxdigit((unsigned char)text[2]) &&
		    isxdigit((unsigned char)text[3])) {
			byte = strtoul((const char[]){ text[2], text[3], '\0' }, NULL, 16);
			text += 3;
		} else if (byte == '\\' && text[1] == '\\') {
			text++;
		}
		bytes.data[bytes.len++] = byte;
	}
	return bytes;
}

static int enum_value(const ProtobufCEnumDescriptor *type, const json_t *value)
{
	for (size_t i = 0; json_is_string(value) && i < type->n_values; i++)
		if (!strcasecmp(strchr(type->values[i].name, '_') + 1, json_string_value(value)))
			return type->values[i].value;
	return (int)json_integer_value(value);
}

/* Writes the value at *at, and moves on to where an array would have the next. */
/* NOLINTNEXTLINE(misc-no-recursion): as deep as the schema */
static bool read_value(struct reading *reading, const ProtobufCFieldDescriptor *field,
                       const json_t *value, char **at)
{
#define PUT(type, content) (*(__typeof__(type) *)((*at += sizeof(type)) - sizeof(type)) = (content))
	json_int_t number = json_integer_value(value);
	const char *text = json_string_value(value);

	switch (field->type) {
	case PROTOBUF_C_TYPE_INT32:
	case PROTOBUF_C_TYPE_SINT32:
		PUT(int32_t, (int32_t)number);
		return json_is_integer(value) && number == (int32_t)number;
	case PROTOBUF_C_TYPE_UINT32:
		PUT(uint32_t, number);
		return json_is_integer(value) && number == (uint32_t)number;
	case PROTOBUF_C_TYPE_UINT64:
		PUT(uint64_t, json_is_real(value) ? UINT64_MAX : (uint64_t)number);
		return json_is_real(value) ? json_real_value(value) >= 0x1p63
		                           : json_is_integer(value) && number >= 0;
	case PROTOBUF_C_TYPE_BOOL:
		PUT(protobuf_c_boolean, json_is_true(value));
		return json_is_boolean(value);
	case PROTOBUF_C_TYPE_ENUM:
		PUT(int, enum_value(field->descriptor, value));
		return text || json_is_integer(value);
	case PROTOBUF_C_TYPE_STRING:
		PUT(char *, arena_string(reading->arena, text ?: ""));
		return text;
	case PROTOBUF_C_TYPE_BYTES:
		PUT(ProtobufCBinaryData, unescape(reading->arena, text ?: ""));
		return text;
	case PROTOBUF_C_TYPE_MESSAGE:
		PUT(void *, read_message(reading, field->descriptor, value, false));
		return json_is_object(value);
	default:
		return false;
	}
#undef PUT
}

/* NOLINTNEXTLINE(misc-no-recursion) */
static bool read_field(struct reading *reading, const ProtobufCFieldDescriptor *field,
                       const json_t *value, char *message)
{
	size_t count = json_array_size(value);
	char *at = message + field->offset;
	bool good = json_is_array(value);

	if (field->label != PROTOBUF_C_LABEL_REPEATED)
		return read_value(reading, field, value, &at);
	*(size_t *)(message + field->quantifier_offset) = count;
	/* No element is wider than a run of bytes. */
	*(char **)at = arena_alloc(reading->arena, (count + 1) * sizeof(ProtobufCBinaryData));
	at = *(char **)at;
	for (size_t i = 0; good && i < count; i++)
		good = read_value(reading, field, json_array_get(value, i), &at);
	return good;
}

static bool is_chosen(const ProtobufCFieldDescriptor *field, const json_t *object)
{
	if (field->quantifier_offset == offsetof(Corpoclaw__Event, origin_case))
		return json_object_get(object, "pod_uid");
	return !strcmp(field->name, json_string_value(json_object_get(object, "type")));
}

/* With `lifted`, the fields of the event's type and of its Decision are in `object` itself. */
/* NOLINTNEXTLINE(misc-no-recursion) */
static void *read_message(struct reading *reading, const ProtobufCMessageDescriptor *type,
                          const json_t *object, bool lifted)
{
	char *message = arena_alloc(reading->arena, type->sizeof_message);

	protobuf_c_message_init(type, message);
	for (size_t i = 0; i < type->n_fields; i++) {
		const ProtobufCFieldDescriptor *field = &type->fields[i];
		const json_t *value = json_object_get(object, field->name);
		bool in_oneof = field->flags & PROTOBUF_C_FIELD_FLAG_ONEOF;

		if (in_oneof &&
		    (type != &corpoclaw__event__descriptor || !is_chosen(field, object)))
			continue;
		if (in_oneof)
			*(uint32_t *)(message + field->quantifier_offset) = field->id;
		if (in_oneof || (lifted && field->descriptor == &corpoclaw__decision__descriptor))
			*(void **)(message + field->offset) =
				read_message(reading, field->descriptor, object, true);
		else if (value && !json_is_null(value) &&
		         !read_field(reading, field, value, message))
			reading->bad_field = reading->bad_field ?: field->name;
	}
	return message;
}

int event_from_line(const char *line, size_t size, struct arena *arena, Corpoclaw__Event **out,
                    struct error *err)
{
	size_t start = text_mark_size(line, size);
	struct reading reading = { .arena = arena };
	json_auto_t *object = NULL;
	Corpoclaw__Event *event;
	json_error_t problem;
	const char *time;

	*out = NULL;
	while (start < size && isspace((unsigned char)line[start]))
		start++;
	if (start == size)
		return 0;
	object = json_loadb(line + start, size - start, JSON_REJECT_DUPLICATES, &problem);
	if (!object)
		return error_set(err, EINVAL, "%s; this takes the output of `events --json`",
		                 problem.text);
	time = json_string_value(json_object_get(object, "time"));
	if (!time || !json_is_string(json_object_get(object, "type")))
		return error_set(err, EINVAL, "an event needs a 'time' and a 'type'");
	event = read_message(&reading, &corpoclaw__event__descriptor, object, true);
	if (!strchr(time, '-') || event_time_parse(time, 0, &event->time_ns) < 0)
		reading.bad_field = "time";
	if (reading.bad_field)
		return error_set(err, EINVAL, "'%s' has a value that no event can have",
		                 reading.bad_field);
	*out = event;
	return 0;
}
