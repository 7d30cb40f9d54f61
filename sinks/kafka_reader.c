/* SPDX-License-Identifier: Apache-2.0 */
#include "sinks/kafka_reader.h"

#include "base/alloc.h"
#include "evidence/kafka_topic.h"
#include "sinks/kafka_client.h"

#define POLL_MS 100
#define ASK_MS 30000

static const struct kafka_role role = {
	.type = RD_KAFKA_CONSUMER,
	.settings = (const char *const[][2]){ KAFKA_PLAIN_CONSUMER,
	                                      { "fetch.wait.max.ms", "10" },
	                                      { "fetch.error.backoff.ms", "10" },
	                                      { "queued.max.messages.kbytes", "32768" },
	                                      {} },
};

struct extent {
	struct topic_name topic;
	int32_t partition;
	int64_t end;
};

struct reading {
	struct kafka_client client;
	struct extent *extents;
	size_t count;
};

static void reading_free(struct reading *reading)
{
	kafka_client_close(&reading->client);
	free(reading->extents);
}

static int ask_offsets(struct reading *reading, const struct extent *extent, int64_t *start,
                       int64_t *end, struct error *err)
{
	rd_kafka_resp_err_t code = rd_kafka_query_watermark_offsets(
		reading->client.handle, extent->topic.text, extent->partition, start, end, ASK_MS);

	return code ? kafka_topic_fail(extent->topic.text, code, err) : 0;
}

static int add_extents(struct reading *reading, const rd_kafka_metadata_topic_t *topic,
                       struct error *err)
{
	int r = topic->err ? kafka_topic_fail(topic->topic, topic->err, err) : 0;

	for (int i = 0; !r && i < topic->partition_cnt; i++) {
		struct extent *extent = ARRAY_PUSH(reading->extents, reading->count);

		snprintf(extent->topic.text, sizeof(extent->topic.text), "%s", topic->topic);
		extent->partition = i;
		r = ask_offsets(reading, extent, &(int64_t){ 0 }, &extent->end, err);
	}
	return r;
}

static int by_place(const void *a, const void *b)
{
	const struct extent *left = a, *right = b;

	return strcmp(left->topic.text, right->topic.text) ?: left->partition - right->partition;
}

static int list_extents(struct reading *reading, const struct fleet_rules *rules, struct error *err)
{
	_cleanup_(rd_kafka_metadata_destroyp) const struct rd_kafka_metadata *metadata = NULL;
	const struct topic_name one = kafka_topic_of(rules->pattern, rules->tenant ?: "");
	bool many = kafka_topic_is_per_tenant(rules->pattern) && !rules->tenant;
	int r = kafka_client_describe(&reading->client, many ? NULL : one.text, &metadata, err);

	for (int i = 0; !r && i < metadata->topic_cnt; i++)
		if (!many || kafka_topic_matches(rules->pattern, metadata->topics[i].topic))
			r = add_extents(reading, &metadata->topics[i], err);
	if (r < 0)
		return r;
	if (!reading->count)
		return error_set(err, ENOENT, "no topic that we may see matches %s",
		                 rules->pattern);
	qsort(reading->extents, reading->count, sizeof(*reading->extents), by_place);
	/* The nodes' own topic goes first: it has every hand-over, even from before a tenant came.
	 */
	for (size_t i = 0, front = 0; i < reading->count; i++) {
		const struct extent extent = reading->extents[i];

		if (strcmp(extent.topic.text, one.text) != 0)
			continue;
		memmove(reading->extents + front + 1, reading->extents + front,
		        (i - front) * sizeof(extent));
		reading->extents[front++] = extent;
	}
	return 0;
}

static int consume(struct reading *reading, rd_kafka_topic_t *topic, const struct extent *extent,
                   bool after_deleted, struct fleet *fleet, struct error *err)
{
	bool progress = true;

	for (;;) {
		_cleanup_(rd_kafka_message_destroyp) rd_kafka_message_t *message =
			rd_kafka_consume(topic, extent->partition, POLL_MS);

		if (!message) {
			if (progress)
				kafka_client_note_progress(&reading->client);
			progress = false;
			rd_kafka_poll(reading->client.handle, 0);
			if (kafka_client_keep_waiting(&reading->client, err) < 0)
				return -EHOSTUNREACH;
			continue;
		}
		progress = true;
		if (message->err == RD_KAFKA_RESP_ERR__AUTO_OFFSET_RESET)
			return error_set(err, ESTALE,
			                 "Kafka deleted messages of %s while they were being read; "
			                 "run this again",
			                 extent->topic.text);
		if (message->err && message->err != RD_KAFKA_RESP_ERR__PARTITION_EOF)
			return kafka_topic_fail(extent->topic.text, message->err, err);
		if (message->err || message->offset >= extent->end)
			return 0;
		fleet_take(fleet, (ProtobufCBinaryData){ message->len, message->payload },
		           &(struct place){ extent->partition, message->offset, after_deleted });
		if (message->offset + 1 == extent->end)
			return 0;
	}
}

static int read_extent(struct reading *reading, const struct extent *extent, struct fleet *fleet,
                       struct error *err)
{
	_cleanup_(rd_kafka_topic_destroyp) rd_kafka_topic_t *topic = NULL;
	int64_t start = 0;
	int r = extent->end ? ask_offsets(reading, extent, &start, &(int64_t){ 0 }, err) : 0;

	if (r < 0 || start >= extent->end)
		return r;
	topic = rd_kafka_topic_new(reading->client.handle, extent->topic.text, NULL);
	if (!topic || rd_kafka_consume_start(topic, extent->partition, start) < 0)
		return kafka_topic_fail(extent->topic.text, rd_kafka_last_error(), err);
	r = consume(reading, topic, extent, start > 0, fleet, err);
	rd_kafka_consume_stop(topic, extent->partition);
	return r;
}

int kafka_read_topics(const Corpoclaw__SinkConfig *config, const struct fleet_rules *rules,
                      struct fleet *fleet, struct error *err)
{
	_cleanup_(reading_free) struct reading reading = {};
	int r = kafka_client_open(&reading.client, config, &role, err);

	r = r ?: list_extents(&reading, rules, err);
	for (size_t first = 0, end = 0; !r && first < reading.count; first = end) {
		const char *topic = reading.extents[first].topic.text;

		while (end < reading.count && !strcmp(reading.extents[end].topic.text, topic))
			end++;
		fleet_begin_topic(fleet, topic);
		do {
			for (size_t i = first; !r && i < end; i++)
				r = read_extent(&reading, &reading.extents[i], fleet, err);
		} while (!r && !fleet_end_topic(fleet));
	}
	return r;
}
