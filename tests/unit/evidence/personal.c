/* SPDX-License-Identifier: Apache-2.0 */
#include "evidence/personal.h"

#include <criterion/criterion.h>

#include "base/alloc.h"
#include "base/message.h"
#include "evidence/record.h"
#include "evidence/wire.h"

#define PERSON "alice"

/* Text that was judged to name no one. A new field goes here or into personal.c. */
static const char *const impersonal[] = {
	"action",
	"address",
	"addresses",
	"approval_id",
	"arguments_hash",
	"asked_digest",
	"boot",
	"bundle_digest",
	"call_id",
	"detector",
	"digest",
	"driver",
	"effect",
	"enforced_digest",
	"gpus",
	"image_digest",
	"kind",
	"limitation",
	"measurement",
	"mechanism",
	"method",
	"model",
	"name",
	"namespace",
	"note",
	"operation",
	"outcome",
	"peer_sandbox",
	"peer_tenant",
	"phase",
	"platform",
	"pod",
	"pod_uid",
	"policy_digest",
	"policy_name",
	"previous_digest",
	"previous_phase",
	"protocol",
	"protocol_version",
	"purpose",
	"query_type",
	"reason",
	"recipient",
	"record",
	"resource",
	"response",
	"result",
	"role",
	"root",
	"rule" /* a mechanism's */,
	"runtime",
	"sandbox",
	"server",
	"server_name",
	"shadow_digest",
	"source",
	"spiffe_id",
	"stage",
	"state",
	"subject",
	"target",
	"task",
	"models",
	"template",
	"template_digest",
	"tenant",
	"token_id",
	"tool",
	"traceparent",
	"transport",
	"unchecked",
	"workspace_mode",
};

static void put_field(struct buffer *out, uint32_t id, const struct buffer *bytes)
{
	uint8_t opening[2 * WIRE_NUMBER_MAX];

	buffer_append(out, opening, wire_put_opening(opening, id, bytes->size) - opening);
	buffer_append(out, bytes->data, bytes->size);
}

static void put_text(struct buffer *out, const ProtobufCMessageDescriptor *type,
                     const ProtobufCFieldDescriptor *field, unsigned int *seed)
{
	bool judged = personal_field(type, field);

	buffer_printf(out, "%s%*d", judged ? PERSON : "", rand_r(seed) % 200, 1);
	for (size_t i = 0; i < ARRAY_SIZE(impersonal); i++)
		judged |= !strcmp(impersonal[i], field->name);
	if (!judged)
		cr_assert_fail("is %s.%s personal?", type->name, field->name);
}

/* Of an Event's types only `chosen` is set. */
static void put_random(struct buffer *out, const ProtobufCMessageDescriptor *type, uint32_t chosen,
                       unsigned int *seed)
{
	for (size_t i = 0; i < type->n_fields; i++) {
		const ProtobufCFieldDescriptor *field = &type->fields[i];
		int count = rand_r(seed) % 4;

		if (field->flags & PROTOBUF_C_FIELD_FLAG_ONEOF)
			count = field->id == chosen || (count && !strcmp(field->name, "in_pod"));
		for (count = field->label == PROTOBUF_C_LABEL_REPEATED ? count : !!count;
		     count--;) {
			_cleanup_buffer_ struct buffer bytes = {};
			uint8_t number[2 * WIRE_NUMBER_MAX];

			if (field->type == PROTOBUF_C_TYPE_MESSAGE) {
				put_random(&bytes, field->descriptor, 0, seed);
			} else if (field->type == PROTOBUF_C_TYPE_STRING ||
			           field->type == PROTOBUF_C_TYPE_BYTES) {
				put_text(&bytes, type, field, seed);
			} else {
				buffer_append(out, number,
				              wire_put_number(
						      wire_put_number(number, field->id << 3), 1) -
				                      number);
				continue;
			}
			put_field(out, field->id, &bytes);
		}
	}
}

static void repack(ProtobufCBinaryData bytes, struct buffer *out)
{
	_cleanup_(event_free_unpackedp) Corpoclaw__Event *event =
		corpoclaw__event__unpack(NULL, bytes.len, bytes.data);

	if (!event)
		cr_assert_fail("no event");
	message_pack(&event->base, out);
}

Test(personal, any_event_divides_and_joins_and_the_rest_names_no_one)
{
	const ProtobufCMessageDescriptor *type = &corpoclaw__event__descriptor;
	unsigned int seed = 1;

	for (size_t round = 0; round < 100 * (size_t)type->n_fields; round++) {
		_cleanup_buffer_ struct buffer made = {}, event = {}, rest = {}, personal = {},
					       joined = {}, back = {};
		uint32_t chosen = type->fields[round % type->n_fields].id;

		put_random(&made, type, chosen, &seed);
		repack(buffer_field(&made), &event);
		personal_split(buffer_field(&event), (uint8_t[PERSONAL_SALT_SIZE]){ 7 }, &rest,
		               &personal);
		if (memmem(rest.data, rest.size, PERSON, strlen(PERSON)) ||
		    !personal.size !=
		            !memmem(event.data ?: "", event.size, PERSON, strlen(PERSON)) ||
		    !personal_join(buffer_field(&rest), buffer_field(&personal), &joined))
			cr_assert_fail("round %zu, field %u", round, chosen);
		repack(buffer_field(&joined), &back);
		if (back.size != event.size ||
		    (back.size && memcmp(back.data, event.data, back.size) != 0))
			cr_assert_fail("round %zu changed field %u", round, chosen);
	}
}

Test(personal, records_are_written_and_read_as_by_protobuf_c)
{
	Corpoclaw__Record sample = CORPOCLAW__RECORD__INIT;
	_cleanup_buffer_ struct buffer packed = {};
	unsigned int seed = 1, accepted = 0;
	uint8_t own[RECORD_OVERHEAD_MAX];

	sample.sequence = 300;
	sample.tenant_sequence = 7;
	sample.tenant = "blue";
	sample.previous = sample.event = sample.personal_hash = message_bytes("bytes");
	message_pack(&sample.base, &packed);
	cr_assert_eq(log_record_pack(&sample, own), own + packed.size);
	cr_assert_arr_eq(own, packed.data, packed.size);
	for (int round = 0; round < 20000; round++) {
		_cleanup_message_ Corpoclaw__Record *theirs = NULL;
		struct log_record ours;

		buffer_truncate(&packed, 0);
		message_pack(&sample.base, &packed);
		packed.data[rand_r(&seed) % packed.size] = (char)rand_r(&seed);
		theirs = corpoclaw__record__unpack(NULL, packed.size, (uint8_t *)packed.data);
		if (!log_record_parse(&ours, buffer_field(&packed), NULL))
			continue;
		accepted++;
		if (!theirs || theirs->sequence != ours.fields.sequence ||
		    theirs->tenant_sequence != ours.fields.tenant_sequence ||
		    strcmp(theirs->tenant, ours.tenant) != 0 ||
		    theirs->event.len != ours.fields.event.len ||
		    theirs->personal_hash.len != ours.fields.personal_hash.len)
			cr_assert_fail("round %d", round);
	}
	cr_assert_gt(accepted, 1000);
}
