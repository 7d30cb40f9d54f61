/* SPDX-License-Identifier: Apache-2.0 */
/* Events are made from the schema itself, so a new type or field is tested once it exists. */
#include <criterion/criterion.h>

#include "base/alloc.h"
#include "evidence/event_json.h"
#include "evidence/wire.h"
#include "sinks/document.h"
#include "sinks/ocsf.h"
#include "sinks/syslog.h"
#include "tests/fuzz/reply_invariants.h"

struct filling {
	const char *padding; /* repeated after each text's own mark */
	size_t repeats, items;
	bool bare;
	int marks;
};

static void put_number(struct buffer *out, uint64_t number)
{
	uint8_t bytes[WIRE_NUMBER_MAX];

	buffer_append(out, bytes, wire_put_number(bytes, number) - bytes);
}

static void fill_message(struct buffer *out, const ProtobufCMessageDescriptor *type,
                         struct filling *filling, const char *choice);

static void fill_field(struct buffer *out, const ProtobufCFieldDescriptor *field,
                       struct filling *filling)
{
	_cleanup_buffer_ struct buffer inner = {};

	if (field->type == PROTOBUF_C_TYPE_MESSAGE) {
		fill_message(&inner, field->descriptor, filling, "");
	} else if (field->type == PROTOBUF_C_TYPE_STRING || field->type == PROTOBUF_C_TYPE_BYTES) {
		buffer_printf(&inner, "mark-%d-", filling->marks++);
		for (size_t i = 0; i < filling->repeats; i++)
			buffer_printf(&inner, "%s", filling->padding);
	} else {
		put_number(out, field->id << 3);
		put_number(out, 1);
		return;
	}
	put_number(out, field->id << 3 | PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED);
	put_number(out, inner.size);
	buffer_append(out, inner.data, inner.size);
}

static void fill_message(struct buffer *out, const ProtobufCMessageDescriptor *type,
                         struct filling *filling, const char *choice)
{
	for (size_t i = 0; i < type->n_fields; i++) {
		const ProtobufCFieldDescriptor *field = &type->fields[i];
		size_t count = field->label == PROTOBUF_C_LABEL_REPEATED ? filling->items : 1;

		if (field->flags & PROTOBUF_C_FIELD_FLAG_ONEOF)
			count = !strcmp(field->name, choice);
		else if (filling->bare)
			count = 0;
		while (count--)
			fill_field(out, field, filling);
	}
}

static void make_parcel(struct wrapped *out, const char *type, struct filling *filling)
{
	_cleanup_(event_free_unpackedp) Corpoclaw__Event *event = NULL;
	_cleanup_buffer_ struct buffer packed = {};

	fill_message(&packed, &corpoclaw__event__descriptor, filling, type);
	event = corpoclaw__event__unpack(NULL, packed.size, (uint8_t *)packed.data);
	cr_assert_not_null(event);
	wrap_event(out, event, 1);
}

static json_int_t class_of(const char *type)
{
	_cleanup_(wrapped_free) struct wrapped wrapped;
	json_auto_t *ocsf = NULL;

	make_parcel(&wrapped, type, &(struct filling){ .bare = true });
	ocsf = parcel_to_ocsf(&wrapped.parcel);
	cr_assert(json_is_integer(json_object_get(ocsf, "class_uid")));
	return json_integer_value(json_object_get(ocsf, "class_uid"));
}

Test(ocsf, has_a_class_for_every_type_of_event)
{
	_cleanup_free_ const char **types = event_type_names();

	for (size_t i = 0; types[i]; i++)
		cr_expect_neq(class_of(types[i]), 0, "sinks/ocsf_classes.c lacks '%s'", types[i]);
	cr_expect_eq(class_of("of a later version"), 0);
}

Test(ocsf, loses_no_text_of_any_event)
{
	_cleanup_free_ const char **types = event_type_names();

	for (size_t i = 0; types[i]; i++) {
		_cleanup_(wrapped_free) struct wrapped wrapped;
		_cleanup_buffer_ struct buffer text = {};
		struct filling filling = { .items = 2 };

		make_parcel(&wrapped, types[i], &filling);
		cr_assert_not(document_append(&text, &wrapped.parcel, "ocsf", DOCUMENT_SIZE_MAX));
		while (filling.marks--) {
			_cleanup_free_ char *mark = xasprintf("mark-%d-", filling.marks);

			cr_expect(strstr(text.data, mark), "%s is not in %s", mark, text.data);
		}
	}
}

Test(ocsf, makes_the_client_the_source_of_an_inbound_connection)
{
	Corpoclaw__Connection connection = CORPOCLAW__CONNECTION__INIT;
	Corpoclaw__Event event = CORPOCLAW__EVENT__INIT;
	_cleanup_(wrapped_free) struct wrapped wrapped;
	_cleanup_buffer_ struct buffer text = {};

	connection.inbound = true;
	connection.address = "2001:db8::7";
	connection.source_port = 40000;
	connection.port = 8080;
	connection.bytes_received = 5;
	event.sandbox = "box";
	event.type_case = CORPOCLAW__EVENT__TYPE_CONNECTION;
	event.connection = &connection;
	wrap_event(&wrapped, &event, 1);
	document_append(&text, &wrapped.parcel, "ocsf", DOCUMENT_SIZE_MAX);

	cr_expect(strstr(text.data, "\"src_endpoint\":{\"ip\":\"2001:db8::7\",\"port\":40000}"));
	cr_expect(strstr(text.data, "\"dst_endpoint\":{\"uid\":\"box\",\"port\":8080}"));
	cr_expect(strstr(text.data, "\"bytes_out\":5"));
}

static void expect_sound_frame(const struct buffer *frame, const char *id, bool flat)
{
	char *message, *at;
	size_t size = strtoul(frame->data, &message, 10);
	json_auto_t *document = NULL;
	const json_t *marks;

	cr_assert_eq(size, strlen(++message));
	cr_assert_leq(size, SYSLOG_MESSAGE_MAX);
	cr_assert(is_one_clean_line(message));
	for (at = strchr(message, '['); *at != ']'; at++)
		at += *at == '\\';
	document = json_loads(at + 1, 0, NULL);
	cr_assert_not_null(document, "%s", message);
	marks = flat ? document : json_object_get(document, "metadata");
	cr_assert_str_eq(json_string_value(json_object_get(marks, flat ? "id" : "uid")), id);
	cr_assert_eq(json_is_true(json_object_get(marks, "is_truncated")),
	             !!memmem(message, at - message, " truncated=\"true\"", 17));
	cr_assert(!strstr(at, "[cut]") || json_object_get(marks, "is_truncated"));
}

Test(syslog, frames_any_event_within_its_limit)
{
	static const char *const paddings[] = { "a", "\"]\\ ", "\n\x1b\xff", "\xf0\x9f\x90\x9b",
		                                "'" };
	static const size_t repeats[] = { 0, 60, 500 };
	_cleanup_free_ const char **types = event_type_names();

	for (size_t i = 0; types[i]; i++) {
		for (size_t n = 0; n < ARRAY_SIZE(paddings) * ARRAY_SIZE(repeats); n++) {
			struct filling filling = { paddings[n % ARRAY_SIZE(paddings)],
				                   repeats[n % ARRAY_SIZE(repeats)], .items = 4 };
			_cleanup_(wrapped_free) struct wrapped wrapped;
			_cleanup_buffer_ struct buffer frame = {};
			bool flat = n % 2 == 0;

			if (filling.repeats < 60)
				filling.items = 60;
			make_parcel(&wrapped, types[i], &filling);
			syslog_append_frame(&frame, &wrapped.parcel, flat ? "json" : "ocsf");
			expect_sound_frame(&frame, wrapped.parcel.id.text, flat);
		}
	}
}

Test(document, a_head_proof_has_no_sequence_in_syslog)
{
	Corpoclaw__ChainHead head = CORPOCLAW__CHAIN_HEAD__INIT;
	Corpoclaw__HeadProof proof = CORPOCLAW__HEAD_PROOF__INIT;
	Corpoclaw__Envelope envelope = CORPOCLAW__ENVELOPE__INIT;
	_cleanup_buffer_ struct buffer packed = {}, frame = {};
	_cleanup_(parcel_clear) struct parcel parcel = {};

	head.tenant = "acme";
	proof.head = &head;
	envelope.head_proof = &proof;
	corpoclaw__envelope__pack(
		&envelope, buffer_extend(&packed, corpoclaw__envelope__get_packed_size(&envelope)));
	cr_assert(parcel_load(&parcel, buffer_field(&packed), NULL));
	syslog_append_frame(&frame, &parcel, "ocsf");
	cr_expect(strstr(frame.data, " tenant=") && !strstr(frame.data, " sequence="), "%s",
	          frame.data);
}

Test(document, cuts_between_characters)
{
	json_auto_t *whole = document_cut_text("abc\xe2\x82\xac"
	                                       "defg",
	                                       10);
	json_auto_t *cut = document_cut_text("abc\xe2\x82\xac"
	                                     "defgh",
	                                     10);

	cr_expect_str_eq(json_string_value(whole), "abc\xe2\x82\xac"
	                                           "defg");
	cr_expect_str_eq(json_string_value(cut), "abc[cut]");
}

static json_t *webhook_request(char *format, const char *type, struct filling filling)
{
	Corpoclaw__SinkConfig config = CORPOCLAW__SINK_CONFIG__INIT;
	_cleanup_(wrapped_free) struct wrapped event;
	_cleanup_buffer_ struct buffer body = {};
	struct sink *sink;

	config.format = format;
	make_parcel(&event, type, &filling);
	cr_assert_eq(sink_type_find("webhook")->open(&config, &sink, NULL), 0);
	sink->dialect->encode(sink, (struct parcel *[]){ &event.parcel }, 1, &body);
	http_sink_close(sink);
	cr_assert_lt(body.size, 512000);
	return json_loads(body.data, 0, NULL);
}

static void expect_plain_lines(const char *type)
{
	const struct filling hostile = { "<!here>\n\xf0\x9f\x90\x9b", .repeats = 20000 };
	json_auto_t *alert = webhook_request("pagerduty", type, hostile);
	json_auto_t *message = webhook_request("slack", type, hostile);
	const json_t *block;
	const char *text;
	size_t i;

	cr_assert_eq(json_unpack(alert, "{s{ss}}", "payload", "summary", &text), 0);
	cr_expect(strlen(text) <= 1024 && is_one_clean_line(text));
	cr_assert_gt(json_array_size(json_object_get(message, "blocks")), 10);
	json_array_foreach(json_object_get(message, "blocks"), i, block) {
		cr_assert_eq(json_unpack((json_t *)block, "{s{ss}}", "text", "text", &text), 0);
		cr_expect(strlen(text) <= 3000 && is_one_clean_line(text) && !strpbrk(text, "<>"));
	}
}

Test(webhook, keeps_any_kill_or_detection_to_plain_lines_within_the_limits)
{
	expect_plain_lines("kill");
	expect_plain_lines("detection");
}
