/* SPDX-License-Identifier: Apache-2.0 */
/* Splunk's HTTP Event Collector. */
#include <inttypes.h>

#include "base/clock.h"
#include "base/text.h"
#include "sinks/document.h"
#include "sinks/http_sink.h"

#define HEC_PATH "/services/collector"
#define ACK_FIRST_WAIT_MS 50U
#define ACK_LAST_WAIT_MS 5000U
#define ACK_PATIENCE_MS (5 * 60 * 1000U)

enum hec_code {
	HEC_SUCCESS = 0,
	HEC_NO_DATA = 5,
	HEC_INVALID_FORMAT = 6,
	HEC_BUSY = 9,
	HEC_EVENT_MISSING = 12,
	HEC_EVENT_BLANK = 13,
	HEC_BAD_FIELDS = 15,
};

/* Each is negative if the reply has none. */
struct hec_reply {
	json_int_t code, stopped_at, ack_id;
};

static json_int_t number_in(const json_t *object, const char *name)
{
	const json_t *value = json_object_get(object, name);

	return json_is_integer(value) ? json_integer_value(value) : -1;
}

static struct hec_reply read_reply(const struct sink *sink)
{
	json_auto_t *reply = http_sink_reply_json(sink);

	/* Splunk writes "ackId", and its manual "ackID". */
	return (struct hec_reply){ number_in(reply, "code"),
		                   number_in(reply, "invalid-event-number"),
		                   MAX(number_in(reply, "ackId"), number_in(reply, "ackID")) };
}

static void splunk_encode(const struct sink *sink, struct parcel *const *parcels, size_t count,
                          struct buffer *body)
{
	const Corpoclaw__SinkConfig *config = sink->config;
	const char *sourcetype =
		strcmp(config->format, "json") ? "corpoclaw:ocsf" : "corpoclaw:json";

	for (size_t i = 0; i < count; i++) {
		uint64_t ms = parcel_event(parcels[i])->time_ns / NS_PER_MS;

		document_append_json(body,
		                     json_pack("{ss ss ss ss*}", "host", parcels[i]->envelope->node,
		                               "source", "corpoclaw", "sourcetype", sourcetype,
		                               "index", *config->index ? config->index : NULL));
		buffer_truncate(body, body->size - strlen("}"));
		buffer_printf(body, ",\"time\":%" PRIu64 ".%03" PRIu64 ",\"event\":", ms / 1000,
		              ms % 1000);
		document_append(body, parcels[i], config->format, DOCUMENT_SIZE_MAX);
		buffer_printf(body, "}\n");
	}
}

/* 1 once it is indexed. */
static int ask_for_ack(struct sink *sink, json_int_t ack_id, struct error *err)
{
	_cleanup_free_ char *url = http_sink_url(sink->config, HEC_PATH, HEC_PATH "/ack");
	_cleanup_buffer_ struct buffer body = {}, name = {};
	json_auto_t *reply = NULL;
	const json_t *indexed;
	int r;

	buffer_printf(&name, "%" JSON_INTEGER_FORMAT, ack_id);
	buffer_printf(&body, "{\"acks\":[%s]}", name.data);
	r = http_sink_post(sink, url, &body, err);
	if (r < 0)
		return r;
	reply = http_sink_reply_json(sink);
	indexed = json_object_get(json_object_get(reply, "acks"), name.data);
	if (!http_sink_succeeded(sink) || !json_is_boolean(indexed))
		return http_sink_complain(sink, EPROTO, NULL, err);
	return json_is_true(indexed);
}

static int await_indexing(struct sink *sink, json_int_t ack_id, struct error *err)
{
	unsigned int wait_ms = ACK_FIRST_WAIT_MS;

	if (ack_id < 0)
		return 0;
	for (unsigned int waited_ms = 0; waited_ms < ACK_PATIENCE_MS; waited_ms += wait_ms) {
		int r = ask_for_ack(sink, ack_id, err);

		if (r)
			return r > 0 ? 0 : error_wrap(err, r, "no acknowledgement");
		wait_ms = MIN(2 * wait_ms, ACK_LAST_WAIT_MS);
		http_hold_off(sink->http, wait_ms);
	}
	return error_set(err, ETIMEDOUT,
	                 "Splunk took a batch, and did not index it in five minutes");
}

static bool blames_an_event(const struct sink *sink, json_int_t code)
{
	return sink->reply.status == 400 &&
	       (code == HEC_INVALID_FORMAT || code == HEC_EVENT_MISSING ||
	        code == HEC_EVENT_BLANK || code == HEC_BAD_FIELDS);
}

/* Splunk keeps the events before the one that it stops at, and reads none after. */
static int settle_in_part(struct sink *sink, const struct hec_reply *reply,
                          struct parcel *const *parcels, size_t count, struct error *err)
{
	bool blames = blames_an_event(sink, reply->code);
	bool busy = sink->reply.status == 503 && reply->code == HEC_BUSY;
	int failure = http_sink_complain(sink, blames ? HTTP_FIND_CULPRIT : EAGAIN, NULL, err), r;
	/* When it is busy the number may count from 1, and a repeat is better than a hole. */
	json_int_t taken = reply->stopped_at > 0 ? reply->stopped_at - !blames : 0;

	if (!(blames || busy) || reply->stopped_at < 0 || (size_t)taken >= count ||
	    (taken && sink->acknowledges && reply->ack_id < 0))
		return failure;
	r = taken ? await_indexing(sink, reply->ack_id, err) : 0;
	if (r < 0)
		return r;
	parcels_accept(parcels, taken);
	if (!blames)
		return failure;
	parcel_refuse(parcels[taken], "%s", err->message);
	return http_sink_deliver(sink, parcels + taken + 1, count - taken - 1, err);
}

static int splunk_settle(struct sink *sink, struct parcel *const *parcels, size_t count,
                         struct error *err)
{
	struct hec_reply reply = read_reply(sink);
	int r;

	if (!http_sink_succeeded(sink) || reply.code != HEC_SUCCESS)
		return settle_in_part(sink, &reply, parcels, count, err);
	sink->acknowledges = reply.ack_id >= 0;
	r = await_indexing(sink, reply.ack_id, err);
	if (r == 0)
		parcels_accept(parcels, count);
	return r;
}

/* A token with acknowledgement needs a channel, and any other ignores it. */
static int add_channel(struct sink *sink, struct error *err)
{
	char hex[33], guid[37];
	uint8_t random[16];

	arc4random_buf(random, sizeof(random));
	text_hex(hex, random, sizeof(random));
	snprintf(guid, sizeof(guid), "%.8s-%.4s-4%.3s-8%.3s-%.12s", hex, hex + 8, hex + 13,
	         hex + 17, hex + 20);
	return http_add_header(sink->http, "X-Splunk-Request-Channel", guid, err);
}

static int splunk_open(const Corpoclaw__SinkConfig *config, struct sink **out, struct error *err)
{
	static const struct http_dialect dialect = { "application/json", "Splunk", splunk_encode,
		                                     splunk_settle };

	return http_sink_open(config, &dialect, http_sink_url(config, HEC_PATH, HEC_PATH "/event"),
	                      out, err)
	               ?: add_channel(*out, err);
}

/* The token is checked before the body is. */
static int splunk_probe(struct sink *sink, struct error *err)
{
	int r = http_sink_post(sink, sink->url, &(struct buffer){}, err);

	if (r < 0 || read_reply(sink).code == HEC_NO_DATA)
		return r;
	return http_sink_complain(sink, EPROTO, NULL, err);
}

const struct sink_type splunk_sink = {
	.name = "splunk",
	.batch_count = HTTP_BATCH_COUNT,
	.batch_bytes = HTTP_BATCH_BYTES,
	.unproven = "whether the token may write to the index",
	.open = splunk_open,
	.deliver = http_sink_deliver,
	.probe = splunk_probe,
	.close = http_sink_close,
};
