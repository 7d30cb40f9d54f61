/* SPDX-License-Identifier: Apache-2.0 */
/* For those who link protobuf-c: what is done alike to messages of every type. */
#pragma once

#include <protobuf-c/protobuf-c.h>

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
