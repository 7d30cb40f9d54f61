/* SPDX-License-Identifier: Apache-2.0 */
#include "sinks/kafka_message.h"

#include "base/message.h"
#include "sinks/document.h"

#define HEADERS_MAX 3

static void append_without_personal(const struct parcel *parcel, const char *json_format,
                                    struct buffer *out)
{
	Corpoclaw__Envelope envelope = *parcel->envelope;
	struct parcel lesser = { .envelope = &envelope,
		                 .tenant = parcel->tenant,
		                 .id = parcel->id };

	envelope.personal = (ProtobufCBinaryData){};
	if (!json_format) {

		message_pack(&envelope.base, out);
		return;
	}
	log_record_parse(&lesser.record, envelope.record, &parcel->record.hash);
	document_append(out, &lesser, json_format, DOCUMENT_SIZE_MAX);
	event_free_unpackedp(&lesser.event);
}

ProtobufCBinaryData kafka_message_value(struct parcel *parcel, const char *json_format,
                                        bool withhold_personal, struct buffer *made)
{
	if (withhold_personal)
		append_without_personal(parcel, json_format, made);
	else if (json_format)
		document_append(made, parcel, json_format, DOCUMENT_SIZE_MAX);
	else
		return parcel->packed;
	return buffer_field(made);
}

rd_kafka_headers_t *kafka_message_headers(const struct parcel *parcel, bool withhold_personal)
{
	rd_kafka_headers_t *headers = rd_kafka_headers_new(HEADERS_MAX);
	char digits[24], *end = digits + sizeof(digits), *start = end;

	/* printf() would take a tenth of the sink's time. */
	for (uint64_t rest = parcel->record.fields.sequence; rest; rest /= 10)
		*--start = (char)('0' + rest % 10);
	rd_kafka_header_add(headers, "id", -1, parcel->id.text, -1);
	if (start < end)
		rd_kafka_header_add(headers, "sequence", -1, start, end - start);
	if (withhold_personal)
		rd_kafka_header_add(headers, "withheld", -1, "personal", -1);
	return headers;
}
