/* SPDX-License-Identifier: Apache-2.0 */
/* OpenTelemetry logs or spans over HTTP, in binary protobuf, which every receiver takes. */
#include "sinks/otlp.h"

#include <inttypes.h>

#include "base/alloc.h"
#include "base/message.h"
#include "base/text.h"
#include "evidence/event_json.h"
#include "sinks/document.h"
#include "sinks/ocsf.h"

#define LOGS_PATH "/v1/logs"
#define TRACES_PATH "/v1/traces"

struct entry {
	Otlp__LogRecord record;
	Otlp__AnyValue body;
	struct otlp_attributes attributes;
};

Otlp__AnyValue *otlp_add(struct otlp_attributes *attributes, const char *key)
{
	size_t at = attributes->count++;

	otlp__any_value__init(&attributes->values[at]);
	otlp__key_value__init(&attributes->pairs[at]);
	attributes->pairs[at].key = (char *)key;
	attributes->pairs[at].value = &attributes->values[at];
	attributes->list[at] = &attributes->pairs[at];
	return &attributes->values[at];
}

void otlp_add_text(struct otlp_attributes *attributes, const char *key, const char *text)
{
	struct buffer utf8 = {};
	Otlp__AnyValue *value;

	if (!*text)
		return;
	text_escape_message(&utf8, text);
	value = otlp_add(attributes, key);
	value->value_case = OTLP__ANY_VALUE__VALUE_STRING_VALUE;
	value->string_value = buffer_take(&utf8);
}

void otlp_attributes_free(struct otlp_attributes *attributes)
{
	for (size_t i = 0; i < attributes->count; i++)
		if (attributes->values[i].value_case == OTLP__ANY_VALUE__VALUE_STRING_VALUE)
			free(attributes->values[i].string_value);
	attributes->count = 0;
}

Otlp__Resource otlp_resource(const char *node, struct otlp_attributes *origin)
{
	Otlp__Resource resource = OTLP__RESOURCE__INIT;

	otlp_add_text(origin, "service.name", "corpoclaw");
	otlp_add_text(origin, "service.version", CORPOCLAW_VERSION);
	otlp_add_text(origin, "host.name", node);
	resource.attributes = origin->list;
	resource.n_attributes = origin->count;
	return resource;
}

static void entry_fill(struct entry *entry, struct parcel *parcel, const char *format)
{
	static const struct {
		int number;
		char *text;
	} severities[] = {
		[OCSF_INFORMATIONAL] = { 9, "INFO" },
		[OCSF_LOW] = { 10, "INFO2" },
		[OCSF_MEDIUM] = { 13, "WARN" },
		[OCSF_HIGH] = { 17, "ERROR" },
	};
	const Corpoclaw__Event *event = parcel_event(parcel);
	Otlp__LogRecord *record = &entry->record;
	_cleanup_buffer_ struct buffer document = {};

	document_append(&document, parcel, format, DOCUMENT_SIZE_MAX);
	otlp__any_value__init(&entry->body);
	entry->body.value_case = OTLP__ANY_VALUE__VALUE_STRING_VALUE;
	entry->body.string_value = buffer_take(&document);
	otlp_add_text(&entry->attributes, "log.record.uid", parcel->id.text);
	otlp_add_text(&entry->attributes, "corpoclaw.tenant", event->tenant);
	otlp_add_text(&entry->attributes, "corpoclaw.sandbox", event->sandbox);

	otlp__log_record__init(record);
	record->time_unix_nano = record->observed_time_unix_nano = event->time_ns;
	record->severity_number = severities[ocsf_severity_of(event)].number;
	record->severity_text = severities[ocsf_severity_of(event)].text;
	record->event_name = xasprintf("corpoclaw.%s", event_type_name(event));
	record->body = &entry->body;
	record->attributes = entry->attributes.list;
	record->n_attributes = entry->attributes.count;
}

static void entry_free(struct entry *entry)
{
	otlp_attributes_free(&entry->attributes);
	free(entry->body.string_value);
	free(entry->record.event_name);
}

static void pack_request(const char *node, Otlp__ScopeLogs *scope, struct buffer *body)
{
	Otlp__ResourceLogs logs = OTLP__RESOURCE_LOGS__INIT, *all_logs = &logs;
	_cleanup_(otlp_attributes_free) struct otlp_attributes origin = {};
	Otlp__Resource resource = otlp_resource(node, &origin);
	Otlp__Request request = OTLP__REQUEST__INIT;

	logs.resource = &resource;
	logs.scope_logs = &scope;
	logs.n_scope_logs = 1;
	request.resource_logs = &all_logs;
	request.n_resource_logs = 1;
	message_pack(&request.base, body);
}

static void otlp_encode(const struct sink *sink, struct parcel *const *parcels, size_t count,
                        struct buffer *body)
{
	_cleanup_free_ struct entry *entries = xcalloc(count, sizeof(*entries));
	_cleanup_free_ Otlp__LogRecord **records =
		(Otlp__LogRecord **)xcalloc(count, sizeof(*records));
	Otlp__ScopeLogs scope = OTLP__SCOPE_LOGS__INIT;

	for (size_t i = 0; i < count; i++) {
		entry_fill(&entries[i], parcels[i], sink->config->format);
		records[i] = &entries[i].record;
	}
	scope.log_records = records;
	scope.n_log_records = count;
	pack_request(parcels[0]->envelope->node, &scope, body);
	for (size_t i = 0; i < count; i++)
		entry_free(&entries[i]);
}

static void *reply_unpack(const struct sink *sink, const ProtobufCMessageDescriptor *type)
{
	return message_unpack(type, sink->reply.body.data, sink->reply.body.size);
}

static int complain_with(const struct sink *sink, int code, ProtobufCBinaryData message,
                         struct error *err)
{
	_cleanup_free_ char *words =
		message.len ? xstrndup((char *)message.data, message.len) : NULL;

	return http_sink_complain(sink, code, words, err);
}

static int complain(const struct sink *sink, int code, struct error *err)
{
	_cleanup_message_ Otlp__Status *status = reply_unpack(sink, &otlp__status__descriptor);

	return complain_with(sink, code, status ? status->message : (ProtobufCBinaryData){}, err);
}

/* A request with no records is to succeed, and stores nothing. */
static int otlp_probe(struct sink *sink, struct error *err)
{
	_cleanup_message_ Otlp__Response *response = NULL;
	int r = http_sink_post(sink, sink->url, &(struct buffer){}, err);

	if (r < 0)
		return r;
	response = reply_unpack(sink, &otlp__response__descriptor);
	return http_sink_succeeded(sink) && response ? 0 : complain(sink, EPROTO, err);
}

static bool may_be_retried(long status)
{
	bool by_the_specification = status == 429 || (status >= 502 && status <= 504);
	/* It would drop these too, but they are about the address, the login or the server. */
	bool not_about_events = status < 400 || (status >= 401 && status <= 408) || status >= 500;

	return by_the_specification || not_about_events;
}

/* The reply gives a count and no names, and forbids a second try, so every one is in doubt. */
static void refuse_all(const struct sink *sink, const Otlp__PartialSuccess *partial,
                       struct parcel *const *parcels, size_t count)
{
	struct error why;

	complain_with(sink, EINVAL, partial->error_message, &why);
	for (size_t i = 0; i < count; i++)
		parcel_refuse(parcels[i], "the receiver rejected %" PRId64 " of a batch of %zu: %s",
		              partial->rejected_log_records, count, why.message);
}

static int otlp_settle(struct sink *sink, struct parcel *const *parcels, size_t count,
                       struct error *err)
{
	_cleanup_message_ Otlp__Response *response = NULL;

	if (!http_sink_succeeded(sink)) {
		bool again = may_be_retried(sink->reply.status);
		int r = complain(sink, again ? EAGAIN : HTTP_FIND_CULPRIT, err);

		/* If an empty request fails as well, no event is to blame. */
		return again ? r : otlp_probe(sink, err) ?: r;
	}
	response = reply_unpack(sink, &otlp__response__descriptor);
	if (!response)
		return http_sink_complain(sink, EPROTO, "the reply is not OTLP", err);
	if (response->partial_success && response->partial_success->rejected_log_records)
		refuse_all(sink, response->partial_success, parcels, count);
	else
		parcels_accept(parcels, count);
	return 0;
}

static bool sends_spans(const Corpoclaw__SinkConfig *config)
{
	return !strcmp(config->format, "spans");
}

static int otlp_deliver(struct sink *sink, struct parcel *const *parcels, size_t count,
                        struct error *err)
{
	_cleanup_free_ struct parcel **due = (struct parcel **)xcalloc(count + 1, sizeof(*due));
	size_t due_count = 0;

	for (size_t i = 0; i < count; i++) {
		if (!sends_spans(sink->config) || otlp_has_span(parcel_event(parcels[i])))
			due[due_count++] = parcels[i];
		else
			parcels[i]->fate = FATE_DELIVERED;
	}
	return http_sink_deliver(sink, due, due_count, err);
}

static int otlp_open(const Corpoclaw__SinkConfig *config, struct sink **out, struct error *err)
{
	static const struct http_dialect logs = { "application/x-protobuf", "Bearer", otlp_encode,
		                                  otlp_settle };
	static const struct http_dialect spans = { "application/x-protobuf", "Bearer",
		                                   otlp_encode_spans, otlp_settle };
	const char *path = sends_spans(config) ? TRACES_PATH : LOGS_PATH;

	return http_sink_open(config, sends_spans(config) ? &spans : &logs,
	                      http_sink_url(config, path, path), out, err);
}

const struct sink_type otlp_sink = {
	.name = "otlp",
	.batch_count = HTTP_BATCH_COUNT,
	.batch_bytes = HTTP_BATCH_BYTES,
	.open = otlp_open,
	.deliver = otlp_deliver,
	.probe = otlp_probe,
	.close = http_sink_close,
};
