/* SPDX-License-Identifier: Apache-2.0 */
#include "sinks/parcel.h"

#include <stdarg.h>

#include "base/alloc.h"
#include "base/message.h"
#include "evidence/checkpoint.h"
#include "evidence/event_json.h"
#include "evidence/wire.h"

/* The numbers of an Envelope's fields. */
enum {
	VERSION = 1,
	NODE,
	RECORD,
	PERSONAL
};

/* An envelope with a record, which nearly all are, is read in place. NULL for any other. */
static const Corpoclaw__Envelope *borrow_envelope(struct parcel *parcel)
{
	struct reader reader = reader_of(parcel->packed.data, parcel->packed.len);
	struct wire_field field, fields[PERSONAL + 1] = {};

	while (wire_next(&reader, &field)) {
		if (field.id > PERSONAL)
			return NULL;
		fields[field.id] = field;
	}
	if (reader.failed)
		return NULL;
	parcel->borrowed = (Corpoclaw__Envelope)CORPOCLAW__ENVELOPE__INIT;
	parcel->borrowed.version = fields[VERSION].number;
	parcel->borrowed.node =
		xstrndup((char *)fields[NODE].bytes.data ?: "", fields[NODE].bytes.len);
	parcel->borrowed.record = fields[RECORD].bytes;
	parcel->borrowed.personal = fields[PERSONAL].bytes;
	return &parcel->borrowed;
}

bool parcel_load(struct parcel *parcel, ProtobufCBinaryData packed, const struct hash *id)
{
	const Corpoclaw__Envelope *envelope;

	*parcel = (struct parcel){ .packed = packed };
	envelope = borrow_envelope(parcel)
	                   ?: message_unpack(&corpoclaw__envelope__descriptor, packed.data,
	                                     packed.len);
	parcel->envelope = envelope;
	if (!envelope)
		return false;
	if (envelope->head_proof) {
		const struct hash own = id ? *id : hash_of_bytes(packed.data, packed.len);

		parcel->id = hash_hex(&own);
		parcel->tenant =
			envelope->head_proof->head ? envelope->head_proof->head->tenant : NULL;
		return parcel->tenant;
	}
	if (!log_record_parse(&parcel->record, envelope->record, id))
		return false;
	parcel->record.personal = envelope->personal;
	parcel->id = hash_hex(&parcel->record.hash);
	parcel->tenant = parcel->record.tenant;
	return true;
}

void parcel_clear(struct parcel *parcel)
{
	if (parcel->envelope == &parcel->borrowed)
		free(parcel->borrowed.node);
	else if (parcel->envelope)
		corpoclaw__envelope__free_unpacked((Corpoclaw__Envelope *)parcel->envelope, NULL);
	event_free_unpackedp(&parcel->event);
	free(parcel->refusal);
	parcel->envelope = NULL;
	parcel->event = NULL;
	parcel->refusal = NULL;
}

/* For a head proof, or for a record that holds no event that we can read. */
static Corpoclaw__Event *make_event(const struct parcel *parcel)
{
	const Corpoclaw__HeadProof *proof = parcel->envelope->head_proof;
	Corpoclaw__Checkpoint checkpoint = CORPOCLAW__CHECKPOINT__INIT;
	Corpoclaw__Event event = CORPOCLAW__EVENT__INIT;
	_cleanup_buffer_ struct buffer packed = {};
	struct checkpoint says;

	event.tenant = (char *)parcel->tenant;
	if (proof) {
		checkpoint.note = proof->checkpoint;
		event.type_case = CORPOCLAW__EVENT__TYPE_CHECKPOINT;
		event.checkpoint = &checkpoint;
		event.time_ns = checkpoint_parse(checkpoint.note, &says, NULL) ? 0 : says.time_ns;
	}
	message_pack(&event.base, &packed);
	return message_unpack(&corpoclaw__event__descriptor, packed.data, packed.size);
}

const Corpoclaw__Event *parcel_event(struct parcel *parcel)
{
	if (!parcel->event && !parcel->envelope->head_proof)
		parcel->event = log_record_event(&parcel->record);
	if (!parcel->event)
		parcel->event = make_event(parcel);
	return parcel->event;
}

static json_t *hash_to_json(ProtobufCBinaryData bytes)
{
	struct hash hash = {};

	hash_load(&hash, bytes.data, bytes.len);
	return json_string(hash_hex(&hash).text);
}

static json_t *head_proof_to_json(const Corpoclaw__HeadProof *proof)
{
	json_t *path = json_array();

	for (size_t i = 0; i < proof->n_path; i++)
		json_array_append_new(path, hash_to_json(proof->path[i]));
	return json_pack("{s:I, s:o, s:I, s:o}", "tenant_sequence",
	                 (json_int_t)proof->head->sequence, "id", hash_to_json(proof->head->hash),
	                 "index", (json_int_t)proof->index, "path", path);
}

json_t *parcel_to_json(struct parcel *parcel)
{
	json_t *object = log_record_to_json(&parcel->record, parcel_event(parcel));

	json_object_set_new(object, "id", json_string(parcel->id.text));
	json_object_set_new(object, "node", json_string(parcel->envelope->node));
	if (parcel->envelope->head_proof) {
		json_object_del(object, "sequence");
		json_object_del(object, "tenant_sequence");
		json_object_set_new(object, "head",
		                    head_proof_to_json(parcel->envelope->head_proof));
	}
	return object;
}

void parcels_accept(struct parcel *const *parcels, size_t count)
{
	for (size_t i = 0; i < count; i++)
		parcels[i]->fate = FATE_DELIVERED;
}

void parcel_refuse(struct parcel *parcel, const char *format, ...)
{
	va_list arguments;

	free(parcel->refusal);
	va_start(arguments, format);
	if (vasprintf(&parcel->refusal, format, arguments) < 0)
		abort();
	va_end(arguments);
	parcel->fate = FATE_REFUSED;
}
