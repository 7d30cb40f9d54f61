/* SPDX-License-Identifier: Apache-2.0 */
/* The bulk API of OpenSearch and Elasticsearch. The fixed id makes a repeat harmless. */
#include "base/json.h"
#include "sinks/document.h"
#include "sinks/http_sink.h"

#define DEFAULT_INDEX "corpoclaw"
#define BULK_PATH "/_bulk"
#define HTTP_CONFLICT 409

static void opensearch_encode(const struct sink *sink, struct parcel *const *parcels, size_t count,
                              struct buffer *body)
{
	const char *index = *sink->config->index ? sink->config->index : DEFAULT_INDEX;

	for (size_t i = 0; i < count; i++) {
		document_append_json(body, json_pack("{s{ss ss}}", "create", "_index", index, "_id",
		                                     parcels[i]->id.text));
		buffer_append(body, "\n", 1);
		document_append(body, parcels[i], sink->config->format, DOCUMENT_SIZE_MAX);
		buffer_append(body, "\n", 1);
	}
}

/* A closed index, or an alias with nothing to write to, is a 400 too, and no fault of the event. */
static bool blames_the_document(const json_t *error)
{
	const char *type = json_member_text(error, "type"),
		   *reason = json_member_text(error, "reason");

	if (!strcmp(type, "illegal_argument_exception"))
		return strstr(reason, "immense term") || strstr(reason, "Limit of total fields") ||
		       strstr(reason, "mapper [");
	return !strcmp(type, "mapper_parsing_exception") ||
	       !strcmp(type, "document_parsing_exception") ||
	       !strcmp(type, "strict_dynamic_mapping_exception");
}

static int settle_item(const struct sink *sink, const json_t *item, struct parcel *parcel,
                       struct error *err)
{
	json_int_t status = json_integer_value(json_object_get(item, "status"));
	const json_t *error = json_object_get(item, "error");
	_cleanup_buffer_ struct buffer words = {};
	struct error why;

	if (strcmp(json_member_text(item, "_id"), parcel->id.text) != 0)
		return error_set(err, EPROTO,
		                 "the bulk reply is not about the events that were sent");
	if (status / 100 == 2 || status == HTTP_CONFLICT) {
		parcel->fate = FATE_DELIVERED;
		return 0;
	}
	buffer_printf(&words, "an event got %" JSON_INTEGER_FORMAT " %s: %s", status,
	              json_member_text(error, "type"), json_member_text(error, "reason"));
	if (status != 400 || !blames_the_document(error))
		return http_sink_complain(sink, EAGAIN, words.data, err);
	http_sink_complain(sink, EINVAL, words.data, &why);
	parcel_refuse(parcel, "%s", why.message);
	return 0;
}

static int opensearch_settle(struct sink *sink, struct parcel *const *parcels, size_t count,
                             struct error *err)
{
	json_auto_t *reply = http_sink_reply_json(sink);
	const json_t *items = json_object_get(reply, "items");
	int r = 0;

	if (!http_sink_succeeded(sink) || json_array_size(items) != count)
		return http_sink_complain(sink, EPROTO, NULL, err);
	for (size_t i = 0; i < count; i++)
		r = settle_item(sink, json_object_get(json_array_get(items, i), "create"),
		                parcels[i], err)
		            ?: r;
	return r;
}

static int opensearch_open(const Corpoclaw__SinkConfig *config, struct sink **out,
                           struct error *err)
{
	static const struct http_dialect dialect = { "application/x-ndjson", "ApiKey",
		                                     opensearch_encode, opensearch_settle };

	return http_sink_open(config, &dialect, http_sink_url(config, BULK_PATH, BULK_PATH), out,
	                      err);
}

/* The login is checked before the body is. Any real item, even a bad one, would make the index. */
static int opensearch_probe(struct sink *sink, struct error *err)
{
	json_auto_t *reply = NULL;
	int r = http_sink_post(sink, sink->url, &(struct buffer){}, err);

	if (r < 0)
		return r;
	reply = http_sink_reply_json(sink);
	if (sink->reply.status == 400 && *json_member_text(json_object_get(reply, "error"), "type"))
		return 0;
	return http_sink_complain(sink, EPROTO, NULL, err);
}

const struct sink_type opensearch_sink = {
	.name = "opensearch",
	.batch_count = HTTP_BATCH_COUNT,
	.batch_bytes = HTTP_BATCH_BYTES,
	.unproven = "whether this login may write to the index",
	.open = opensearch_open,
	.deliver = http_sink_deliver,
	.probe = opensearch_probe,
	.close = http_sink_close,
};
