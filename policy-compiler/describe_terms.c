/* SPDX-License-Identifier: Apache-2.0 */
/* A rule's terms for a reader, field by field as terms.proto names them. */
#include <inttypes.h>
#include <openssl/sha.h>
#include <string.h>

#include "base/text.h"
#include "policy-compiler/terms.h"

#define TERMS_SHOWN_MAX 1000
#define HASH_SHOWN 8

static void append_message(const ProtobufCMessage *message, struct buffer *out);

/* Returns the size of such a member. Nothing is appended for a field's default. */
/* NOLINTNEXTLINE(misc-no-recursion): no message of the terms holds itself */
static size_t append_value(const ProtobufCFieldDescriptor *field, const void *member,
                           struct buffer *out)
{
	const ProtobufCBinaryData *bytes = member;

	switch (field->type) {
	case PROTOBUF_C_TYPE_MESSAGE:
		if (*(void *const *)member)
			append_message(*(void *const *)member, out);
		return sizeof(void *);
	case PROTOBUF_C_TYPE_STRING:
		buffer_printf(out, "%s", *(char *const *)member ?: "");
		return sizeof(char *);
	case PROTOBUF_C_TYPE_BYTES:
		text_escape(out, bytes->data, bytes->len);
		return sizeof(*bytes);
	case PROTOBUF_C_TYPE_UINT64:
		if (*(const uint64_t *)member)
			buffer_printf(out, "%" PRIu64, *(const uint64_t *)member);
		return sizeof(uint64_t);
	default:
		if (*(const uint32_t *)member && field->type == PROTOBUF_C_TYPE_ENUM)
			buffer_printf(out, "%s",
			              protobuf_c_enum_descriptor_get_value(field->descriptor,
			                                                   *(const int *)member)
			                      ->name);
		else if (*(const uint32_t *)member && field->type == PROTOBUF_C_TYPE_BOOL)
			buffer_printf(out, "true");
		else if (*(const uint32_t *)member)
			buffer_printf(out, "%" PRIu32, *(const uint32_t *)member);
		return sizeof(uint32_t);
	}
}

/* NOLINTNEXTLINE(misc-no-recursion) */
static void append_list(const ProtobufCFieldDescriptor *field, const char *message,
                        struct buffer *out)
{
	size_t count = *(const size_t *)(message + field->quantifier_offset);
	const char *item = *(const char *const *)(message + field->offset);

	for (size_t i = 0; i < count; i++) {
		buffer_printf(out, i ? ", " : "[");
		item += append_value(field, item, out);
	}
	if (count)
		buffer_printf(out, "]");
}

/* NOLINTNEXTLINE(misc-no-recursion) */
static void append_message(const ProtobufCMessage *message, struct buffer *out)
{
	size_t start = out->size + 1;

	buffer_printf(out, "{");
	for (unsigned int i = 0; i < message->descriptor->n_fields; i++) {
		const ProtobufCFieldDescriptor *field = &message->descriptor->fields[i];
		size_t before_key = out->size, before_value;

		buffer_printf(out, "%s%s: ", out->size > start ? ", " : "", field->name);
		before_value = out->size;
		if (field->label == PROTOBUF_C_LABEL_REPEATED)
			append_list(field, (const char *)message, out);
		else
			append_value(field, (const char *)message + field->offset, out);
		if (out->size == before_value)
			buffer_truncate(out, before_key);
	}
	buffer_printf(out, "}");
}

void terms_describe(const Terms__Terms *terms, struct buffer *out)
{
	char hash_text[2 * HASH_SHOWN + 1];
	uint8_t hash[SHA256_DIGEST_LENGTH];
	size_t end = out->size + TERMS_SHOWN_MAX, start = out->size;

	append_message(&terms->base, out);
	if (out->size <= end)
		return;
	/* Long terms that differ must not read alike. */
	SHA256((uint8_t *)out->data + start, out->size - start, hash);
	text_hex(hash_text, hash, HASH_SHOWN);
	while ((out->data[end] & 0xc0) == 0x80)
		end--;
	buffer_truncate(out, end);
	buffer_printf(out, "... (%s)}", hash_text);
}
