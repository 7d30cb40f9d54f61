/* SPDX-License-Identifier: Apache-2.0 */
#include "evidence/record.h"

#include "base/message.h"
#include "evidence/personal.h"
#include "evidence/wire.h"

/* The numbers of a Record's fields. */
enum {
	SEQUENCE = 1,
	PREVIOUS,
	TENANT,
	TENANT_SEQUENCE,
	TENANT_PREVIOUS,
	EVENT,
	PERSONAL_HASH
};

static bool take_field(struct log_record *record, const struct wire_field *field)
{
	Corpoclaw__Record *fields = &record->fields;
	uint64_t *const numbers[] = {
		[SEQUENCE] = &fields->sequence, [TENANT_SEQUENCE] = &fields->tenant_sequence
	};
	ProtobufCBinaryData *const bytes[] = { [PREVIOUS] = &fields->previous,
		                               [TENANT_PREVIOUS] = &fields->tenant_previous,
		                               [EVENT] = &fields->event,
		                               [PERSONAL_HASH] = &fields->personal_hash };

	if (field->id >= ARRAY_SIZE(bytes))
		return true;
	if (field->id < ARRAY_SIZE(numbers) && numbers[field->id]) {
		*numbers[field->id] = field->number;
		return field->type == PROTOBUF_C_WIRE_TYPE_VARINT;
	}
	if (field->type != PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED)
		return false;
	if (bytes[field->id]) {
		*bytes[field->id] = field->bytes;
		return true;
	}
	return wire_copy_text(field->bytes, record->tenant, sizeof(record->tenant));
}

uint8_t *log_record_pack(const Corpoclaw__Record *fields, uint8_t *at)
{
	at = wire_put_varint(at, SEQUENCE, fields->sequence);
	at = wire_put_bytes(at, PREVIOUS, fields->previous);
	at = wire_put_bytes(
		at, TENANT,
		(ProtobufCBinaryData){ strlen(fields->tenant), (uint8_t *)fields->tenant });
	at = wire_put_varint(at, TENANT_SEQUENCE, fields->tenant_sequence);
	at = wire_put_bytes(at, TENANT_PREVIOUS, fields->tenant_previous);
	at = wire_put_bytes(at, EVENT, fields->event);
	return wire_put_bytes(at, PERSONAL_HASH, fields->personal_hash);
}

bool log_record_parse(struct log_record *record, ProtobufCBinaryData stored,
                      const struct hash *hash)
{
	struct reader reader = reader_of(stored.data, stored.len);
	struct wire_field field;

	record->fields = (Corpoclaw__Record)CORPOCLAW__RECORD__INIT;
	record->fields.tenant = record->tenant;
	record->tenant[0] = '\0';
	record->stored = stored;
	record->personal = (ProtobufCBinaryData){};
	record->hash = hash ? *hash : hash_of(HASH_LEAF, stored.data, stored.len);
	while (wire_next(&reader, &field))
		if (!take_field(record, &field))
			return false;
	return !reader.failed && record->fields.sequence;
}

bool log_record_set_personal(struct log_record *record, ProtobufCBinaryData personal)
{
	const struct hash hash = hash_of(HASH_PERSONAL, personal.data, personal.len);

	if (!hash_is(&hash, record->fields.personal_hash.data, record->fields.personal_hash.len))
		return false;
	record->personal = personal;
	return true;
}

Corpoclaw__Event *log_record_event(const struct log_record *record)
{
	_cleanup_buffer_ struct buffer joined = {};
	ProtobufCBinaryData event = record->fields.event;

	if (record->personal.len) {
		if (!personal_join(event, record->personal, &joined))
			return NULL;
		event = buffer_field(&joined);
	}
	return message_unpack(&corpoclaw__event__descriptor, event.data, event.len);
}
