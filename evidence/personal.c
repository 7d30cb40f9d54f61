/* SPDX-License-Identifier: Apache-2.0 */
#include "evidence/personal.h"

#include "evidence/wire.h"
#include "schemas/event.pb-c.h"

#define PERSONAL_SALT_ID 1
#define PERSONAL_EVENT_ID 2
#define FIELD_ID_LIMIT 64
#define MESSAGES_MAX 64
#define OPENING_MAX (2 * WIRE_NUMBER_MAX)
#define DEPTH_MAX 8 /* these two are well above what the schema has */
#define INNER_MAX 8

/* Names of people, and whatever may hold a path: a home folder's is its owner's name. */
static const char *const personal_names[] = { "user",      "actor",      "argv",        "path",
	                                      "workspace", "image",      "rule",        "attempt",
	                                      "detail",    "suggestion", "error",       "added",
	                                      "removed",   "cuts",       "explanation", "evidence",
	                                      "thread_id", "request_id" };

/* What to do with each field of one kind of message. */
struct division {
	uint64_t personal; /* a bit for each id */
	const struct division *inner[FIELD_ID_LIMIT];
};

bool personal_field(const ProtobufCMessageDescriptor *message,
                    const ProtobufCFieldDescriptor *field)
{
	if (field->type == PROTOBUF_C_TYPE_MESSAGE || message == &corpoclaw__mechanism__descriptor)
		return false;
	if (message == &corpoclaw__approval__descriptor && !strcmp(field->name, "subject"))
		return true;
	if (strstr(field->name, "_paths"))
		return true;
	for (size_t i = 0; i < ARRAY_SIZE(personal_names); i++)
		if (!strcmp(field->name, personal_names[i]))
			return true;
	return false;
}

/* To merge two lists appends one to the other, so a list's messages stay whole. */
static bool is_inner(const ProtobufCFieldDescriptor *field)
{
	return field->type == PROTOBUF_C_TYPE_MESSAGE && field->label != PROTOBUF_C_LABEL_REPEATED;
}

/* NULL if nothing in such a message is personal. */
static const struct division *plan_division(const ProtobufCMessageDescriptor *message)
{
	static struct division divisions[MESSAGES_MAX];
	static size_t count;
	struct division division = {};
	bool any = false;

	for (size_t i = 0; i < message->n_fields; i++) {
		const ProtobufCFieldDescriptor *field = &message->fields[i];

		if (field->id >= FIELD_ID_LIMIT)
			abort();
		if (personal_field(message, field))
			division.personal |= 1ULL << field->id;
		else if (is_inner(field))
			division.inner[field->id] = plan_division(field->descriptor);
		any |= division.personal || division.inner[field->id];
	}
	if (count == MESSAGES_MAX)
		abort();
	return any ? memcpy(&divisions[count++], &division, sizeof(division)) : NULL;
}

/* The message at `body` got room in front for its tag and length, and now closes up to them. */
static uint8_t *close_message(uint8_t *body, const uint8_t *end, uint32_t id)
{
	uint8_t *at = wire_put_opening(body - OPENING_MAX, id, end - body);

	return (uint8_t *)memmove(at, body, end - body) + (end - body);
}

static void divide(const struct division *division, ProtobufCBinaryData message, uint8_t **rest,
                   uint8_t **personal)
{
	struct reader reader = reader_of(message.data, message.len);
	struct wire_field field;

	while (wire_next(&reader, &field)) {
		bool known = field.id < FIELD_ID_LIMIT;
		uint8_t *rest_body = *rest + OPENING_MAX, *personal_body = *personal + OPENING_MAX;
		uint8_t *rest_end = rest_body, *personal_end = personal_body;

		if (known && division->personal >> field.id & 1) {
			*personal = wire_put_raw(*personal, field.whole);
		} else if (known && division->inner[field.id] && field.bytes.len) {
			divide(division->inner[field.id], field.bytes, &rest_end, &personal_end);
			*rest = close_message(rest_body, rest_end, field.id);
			if (personal_end != personal_body)
				*personal = close_message(personal_body, personal_end, field.id);
		} else {
			*rest = wire_put_raw(*rest, field.whole);
		}
	}
}

static uint8_t *make_room(struct buffer *buffer, size_t size)
{
	buffer_truncate(buffer, 0);
	return buffer_extend(buffer, size + PERSONAL_SALT_SIZE + (size_t)DEPTH_MAX * OPENING_MAX);
}

void personal_split(ProtobufCBinaryData event, const uint8_t salt[PERSONAL_SALT_SIZE],
                    struct buffer *rest, struct buffer *personal)
{
	static const struct division *of_event;
	uint8_t *rest_end = make_room(rest, event.len), *body = make_room(personal, event.len),
		*end;

	if (!of_event)
		of_event = plan_division(&corpoclaw__event__descriptor);
	body = wire_put_opening(body, PERSONAL_SALT_ID, PERSONAL_SALT_SIZE);
	body = end = (uint8_t *)mempcpy(body, salt, PERSONAL_SALT_SIZE) + OPENING_MAX;
	divide(of_event, event, &rest_end, &end);
	buffer_truncate(rest, rest_end - (uint8_t *)rest->data);
	buffer_truncate(personal, end == body ? 0
	                                      : close_message(body, end, PERSONAL_EVENT_ID) -
	                                                (uint8_t *)personal->data);
}

static const ProtobufCMessageDescriptor *inner_type(const ProtobufCMessageDescriptor *message,
                                                    const struct wire_field *wire)
{
	const ProtobufCFieldDescriptor *field =
		protobuf_c_message_descriptor_get_field(message, wire->id);

	return field && wire->type == PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED && is_inner(field)
	               ? field->descriptor
	               : NULL;
}

/* Two messages in a row are their merger, but protobuf-c loses fields when it merges inner ones. */
static bool merge(const ProtobufCMessageDescriptor *type, ProtobufCBinaryData rest,
                  ProtobufCBinaryData personal, uint8_t **out)
{
	struct reader reader = reader_of(personal.data, personal.len);
	struct wire_field field, inner[INNER_MAX];
	size_t count = 0;

	while (wire_next(&reader, &field)) {
		if (!inner_type(type, &field))
			*out = wire_put_raw(*out, field.whole);
		else if (count == INNER_MAX)
			return false;
		else
			inner[count++] = field;
	}
	if (reader.failed)
		return false;
	for (reader = reader_of(rest.data, rest.len); wire_next(&reader, &field);) {
		uint8_t *body = *out + OPENING_MAX, *end = body;
		size_t i = 0;

		while (i < count && inner[i].id != field.id)
			i++;
		if (i == count) {
			*out = wire_put_raw(*out, field.whole);
			continue;
		}
		if (!merge(inner_type(type, &inner[i]), field.bytes, inner[i].bytes, &end))
			return false;
		*out = close_message(body, end, field.id);
		inner[i] = inner[--count];
	}
	return !reader.failed && !count;
}

bool personal_join(ProtobufCBinaryData rest, ProtobufCBinaryData personal, struct buffer *event)
{
	struct reader reader = reader_of(personal.data, personal.len);
	uint8_t *end = make_room(event, rest.len + personal.len);
	ProtobufCBinaryData fields = {};
	struct wire_field field;
	bool good;

	while (wire_next(&reader, &field))
		if (field.id == PERSONAL_EVENT_ID)
			fields = field.bytes;
	good = !reader.failed && merge(&corpoclaw__event__descriptor, rest, fields, &end);
	buffer_truncate(event, end - (uint8_t *)event->data);
	return good;
}
