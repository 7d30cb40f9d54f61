/* SPDX-License-Identifier: Apache-2.0 */
/* Walks a message by its descriptor, once to look and, only if that finds something, in a copy. */
#include "agent/redact/redact.h"

#include "agent/redact/scan.h"
#include "base/alloc.h"
#include "base/message.h"

/* The kernel cuts a process's name here. */
#define PROCESS_NAME_MAX 15

struct walk {
	const struct redactor *redactor;
	bool rewrite;
	bool found;
};

/*
 * A new field is redacted until it is listed here. These hold our own words and numbers, or the
 * names that records are found by, and no choice of a secret's value may blank them out.
 */
static bool is_exempt(const ProtobufCMessageDescriptor *message,
                      const ProtobufCFieldDescriptor *field)
{
	static const char *const names[] = {
		"sandbox",   "tenant",   "user",           "task",           "actor",
		"action",    "reason",   "result",         "state",          "source",
		"operation", "protocol", "address",        "addresses",      "query_type",
		"runtime",   "note",     "workspace_mode", "boot",           "approval_id",
		"kind",      "call_id",  "token_id",       "effect",         "outcome",
		"detector",  "response", "spiffe_id",      "arguments_hash", "models",
	};

	for (size_t i = 0; i < ARRAY_SIZE(names); i++)
		if (*field->name == *names[i] && !strcmp(field->name, names[i]))
			return true;
	/* A verdict can be reached again only from the exact evidence. */
	if (message == &corpoclaw__attestation__descriptor)
		return strcmp(field->name, "resource") != 0;
	return message == &corpoclaw__mechanism__descriptor || strstr(field->name, "_digest");
}

static bool is_cut(const ProtobufCMessage *message, const ProtobufCFieldDescriptor *field,
                   size_t index, size_t size)
{
	const Corpoclaw__Exec *exec = (const Corpoclaw__Exec *)message;

	if (message->descriptor == &corpoclaw__process__descriptor)
		return size == PROCESS_NAME_MAX;
	return message->descriptor == &corpoclaw__exec__descriptor && exec->argv_truncated &&
	       !strcmp(field->name, "argv") && index + 1 == exec->n_argv;
}

static ProtobufCBinaryData without_hidden(const struct scan *scan)
{
	struct buffer out = {};

	for (size_t i = 0; i < scan->size; i++) {
		if (!scan->hidden[i])
			buffer_append(&out, scan->text + i, 1);
		else if (!i || !scan->hidden[i - 1])
			buffer_append(&out, REDACTED, strlen(REDACTED));
	}
	return (ProtobufCBinaryData){ out.size, (uint8_t *)out.data };
}

static void walk_texts(struct walk *walk, const ProtobufCMessage *message,
                       const ProtobufCFieldDescriptor *field, void *values, size_t count)
{
	bool is_string = field->type == PROTOBUF_C_TYPE_STRING;
	bool is_path = strstr(field->name, "path") || !strcmp(field->name, "workspace");
	struct command command = {};

	for (size_t i = 0; i < count; i++) {
		ProtobufCBinaryData text = is_string ? message_bytes(((char **)values)[i] ?: "")
		                                     : ((ProtobufCBinaryData *)values)[i];
		struct scan scan = { .text = (const char *)text.data,
			             .size = text.len,
			             .is_cut = is_cut(message, field, i, text.len),
			             .is_path = is_path || (!i && !strcmp(field->name, "argv")) };

		scan_for_known(&scan, walk->redactor);
		scan_for_shapes(&scan);
		scan_by_context(&scan, &command);
		if (!scan.hidden)
			continue;
		walk->found = true;
		if (walk->rewrite) {
			if (is_string)
				((char **)values)[i] = (char *)without_hidden(&scan).data;
			else
				((ProtobufCBinaryData *)values)[i] = without_hidden(&scan);
			free(text.data);
		}
		free(scan.hidden);
	}
}

static bool is_empty(const ProtobufCFieldDescriptor *field, const void *value)
{
	if (field->label == PROTOBUF_C_LABEL_REPEATED || field->flags & PROTOBUF_C_FIELD_FLAG_ONEOF)
		return false;
	if (field->type == PROTOBUF_C_TYPE_STRING)
		return !*(*(const char *const *)value ?: "");
	return !((const ProtobufCBinaryData *)value)->len;
}

static void walk_message(struct walk *walk, const ProtobufCMessage *message)
{
	for (size_t i = 0; message && i < message->descriptor->n_fields; i++) {
		const ProtobufCFieldDescriptor *field = &message->descriptor->fields[i];
		const void *quantifier = (const char *)message + field->quantifier_offset;
		void *values = (char *)message + field->offset;
		size_t count = 1;

		if (field->flags & PROTOBUF_C_FIELD_FLAG_ONEOF) {
			count = *(const uint32_t *)quantifier == field->id;
		} else if (field->label == PROTOBUF_C_LABEL_REPEATED) {
			count = *(const size_t *)quantifier;
			values = *(void **)values;
		}
		if (field->type == PROTOBUF_C_TYPE_MESSAGE)
			for (size_t j = 0; j < count; j++)
				walk_message(walk, ((ProtobufCMessage **)values)[j]);
		else if ((field->type == PROTOBUF_C_TYPE_STRING ||
		          field->type == PROTOBUF_C_TYPE_BYTES) &&
		         !is_empty(field, values) && !is_exempt(message->descriptor, field))
			walk_texts(walk, message, field, values, count);
	}
}

void *redact_message(const struct redactor *redactor, const ProtobufCMessage *message)
{
	struct walk walk = { .redactor = redactor };
	ProtobufCMessage *copy;

	walk_message(&walk, message);
	if (!walk.found)
		return NULL;
	copy = message_copy(message);
	walk.rewrite = true;
	walk_message(&walk, copy);
	return copy;
}
