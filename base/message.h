/* SPDX-License-Identifier: Apache-2.0 */
/* For those who link protobuf-c: what is done alike to messages of every type. */
#pragma once

#include <protobuf-c/protobuf-c.h>
#include <stdbool.h>

#include "base/alloc.h"
#include "base/buffer.h"
#include "base/guarded.h"

/* One that was unpacked or copied, or NULL. */
static inline void message_free(void *message)
{
	protobuf_c_message_free_unpacked(message, NULL);
}

static inline void message_freep(void *pointer)
{
	message_free(*(void **)pointer);
}

#define _cleanup_message_ _cleanup_(message_freep)

/* Bounded by the depth of the schema. NOLINTNEXTLINE(misc-no-recursion) */
static inline bool message_has_field_zero(const ProtobufCMessage *message)
{
	const ProtobufCFieldDescriptor *field = message->descriptor->fields;

	for (unsigned int i = 0; i < message->n_unknown_fields; i++)
		if (!message->unknown_fields[i].tag)
			return true;
	for (unsigned int left = message->descriptor->n_fields; left; left--, field++) {
		ProtobufCMessage *const *parts = (const void *)message + field->offset;
		const void *quantifier = (const void *)message + field->quantifier_offset;
		size_t count = 1;

		if (field->type != PROTOBUF_C_TYPE_MESSAGE)
			continue;
		if (field->label == PROTOBUF_C_LABEL_REPEATED) {
			parts = *(ProtobufCMessage *const *const *)parts;
			count = *(const size_t *)quantifier;
		} else if (field->flags & PROTOBUF_C_FIELD_FLAG_ONEOF) {
			count = *(const uint32_t *)quantifier == field->id;
		}
		for (size_t i = 0; i < count; i++)
			if (parts[i] && message_has_field_zero(parts[i]))
				return true;
	}
	return false;
}

/*
 * NULL if it is malformed. protobuf-c by itself takes the field number 0 if it is spelled in two
 * bytes, and then packs a message that nobody can unpack.
 */
static inline void *message_unpack(const ProtobufCMessageDescriptor *type, const void *data,
                                   size_t size)
{
	ProtobufCMessage *message = protobuf_c_message_unpack(type, NULL, size, data);

	if (!message || !message_has_field_zero(message))
		return message;
	message_free(message);
	return NULL;
}

/* Appends it. */
static inline void message_pack(const ProtobufCMessage *message, struct buffer *out)
{
	protobuf_c_message_pack(message,
	                        buffer_extend(out, protobuf_c_message_get_packed_size(message)));
}

/* A deep copy. */
static inline void *message_copy(const ProtobufCMessage *message)
{
	_cleanup_buffer_ struct buffer packed = {};
	void *copy;

	message_pack(message, &packed);
	copy = protobuf_c_message_unpack(message->descriptor, NULL, packed.size,
	                                 (uint8_t *)packed.data);
	if (!copy)
		abort();
	return copy;
}

/* Up to the first NUL. The caller frees it. */
static inline char *message_text(ProtobufCBinaryData bytes)
{
	return xstrndup((char *)bytes.data ?: "", bytes.len);
}

/* Borrows them, so a secret is not copied out of its guarded pages. */
static inline ProtobufCBinaryData message_guarded_bytes(const struct guarded *guarded)
{
	return (ProtobufCBinaryData){ guarded->size, (uint8_t *)guarded->data };
}

/* Borrows the string. */
static inline ProtobufCBinaryData message_bytes(const char *text)
{
	return (ProtobufCBinaryData){ .len = strlen(text), .data = (uint8_t *)text };
}
