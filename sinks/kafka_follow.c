/* SPDX-License-Identifier: Apache-2.0 */
#include "sinks/kafka_follow.h"

#include "base/alloc.h"
#include "sinks/kafka_client.h"

#define POLL_MS 500
#define ASK_MS 10000
/* A quiet topic and a dead connection look alike. */
#define PROBE_INTERVAL_NS (10 * NS_PER_SECOND)

DEFINE_CLEANUP(rd_kafka_topic_partition_list_t *, rd_kafka_topic_partition_list_destroy)

struct publication {
	struct kafka_client client; /* first, since the report comes with its address */
	bool reported;
	rd_kafka_resp_err_t code;
};

static void on_report(_unused_ rd_kafka_t *handle, const rd_kafka_message_t *message, void *client)
{
	struct publication *publication = client;

	publication->reported = true;
	publication->code = message->err;
}

static const struct kafka_role producer = {
	.type = RD_KAFKA_PRODUCER,
	.settings = (const char *const[][2]){ { "acks", "all" },
	                                      { "allow.auto.create.topics", "false" },
	                                      { "linger.ms", "0" },
	                                      {} },
	.on_report = on_report,
};

static const struct kafka_role consumer = {
	.type = RD_KAFKA_CONSUMER,
	.settings = (const char *const[][2]){ KAFKA_PLAIN_CONSUMER,
	                                      { "fetch.wait.max.ms", "500" },
	                                      { "fetch.error.backoff.ms", "100" },
	                                      { "queued.max.messages.kbytes", "8192" },
	                                      {} },
};

static int count_partitions(struct kafka_client *client, const char *topic, struct error *err)
{
	_cleanup_(rd_kafka_metadata_destroyp) const struct rd_kafka_metadata *metadata = NULL;
	int r = kafka_client_describe(client, topic, &metadata, err);

	return r < 0 ? r : metadata->topics[0].partition_cnt;
}

static void publication_close(struct publication *publication)
{
	kafka_client_close(&publication->client);
}

int kafka_publish(const Corpoclaw__SinkConfig *config, const char *topic, ProtobufCBinaryData value,
                  struct error *err)
{
	_cleanup_(publication_close) struct publication publication = {};
	struct kafka_client *client = &publication.client;
	_cleanup_(rd_kafka_topic_destroyp) rd_kafka_topic_t *handle = NULL;
	int r = kafka_client_open(client, config, &producer, err)
	                ?: MIN(count_partitions(client, topic, err), 0);

	if (r < 0)
		return r;
	handle = rd_kafka_topic_new(client->handle, topic, NULL);
	if (!handle || rd_kafka_produce(handle, 0, RD_KAFKA_MSG_F_COPY, value.data, value.len, NULL,
	                                0, NULL) < 0)
		return kafka_topic_fail(topic, rd_kafka_last_error(), err);
	while (!r && !publication.reported) {
		rd_kafka_poll(client->handle, POLL_MS);
		r = publication.reported ? 0 : kafka_client_keep_waiting(client, err);
	}
	return r ?: publication.code ? kafka_topic_fail(topic, publication.code, err) : 0;
}

struct following {
	const Corpoclaw__FollowJob *job;
	struct kafka_client client;
	int64_t *ends; /* of each partition at the start, or 0 once that is reached */
	int count;
	int behind;
};

static int ask_offsets(struct following *following, int partition, int64_t *start, int64_t *end,
                       struct error *err)
{
	const char *topic = following->job->topic;
	rd_kafka_resp_err_t code = rd_kafka_query_watermark_offsets(following->client.handle, topic,
	                                                            partition, start, end, ASK_MS);

	kafka_client_note_progress(&following->client);
	return code ? kafka_topic_fail(topic, code, err) : 0;
}

/* Sets each partition's offset in `starts`. */
static int find_starts(struct following *following, rd_kafka_topic_partition_list_t *starts,
                       struct error *err)
{
	const Corpoclaw__FollowJob *job = following->job;
	rd_kafka_resp_err_t code = 0;
	int64_t first;

	for (int i = 0; i < following->count; i++)
		rd_kafka_topic_partition_list_add(starts, job->topic, i)->offset =
			(int64_t)(job->since_ns / NS_PER_MS);
	for (int i = 0; i < following->count; i++) {
		if (ask_offsets(following, i, &first, &following->ends[i], err) < 0)
			return -EREMOTEIO;
		if (!job->since_ns)
			starts->elems[i].offset = first;
	}
	if (job->since_ns)
		code = rd_kafka_offsets_for_times(following->client.handle, starts, ASK_MS);
	for (int i = 0; i < following->count; i++) {
		rd_kafka_topic_partition_t *start = &starts->elems[i];
		int64_t *end = &following->ends[start->partition];

		code = code ?: start->err;
		if (start->offset < 0)
			start->offset = *end;
		if (start->offset >= *end)
			*end = 0;
		following->behind += *end != 0;
	}
	return code ? kafka_topic_fail(job->topic, code, err) : 0;
}

static int consume(struct following *following, rd_kafka_queue_t *queue,
                   void (*take)(ProtobufCBinaryData value), struct error *err)
{
	_cleanup_(rd_kafka_message_destroyp) rd_kafka_message_t *message =
		rd_kafka_consume_queue(queue, POLL_MS);
	int64_t *end;

	rd_kafka_poll(following->client.handle, 0);
	if (!message &&
	    clock_ns(CLOCK_MONOTONIC) - following->client.progress_ns > PROBE_INTERVAL_NS)
		return ask_offsets(following, 0, &(int64_t){ 0 }, &(int64_t){ 0 }, err);
	if (!message)
		return 0;
	if (message->err && message->err != RD_KAFKA_RESP_ERR__PARTITION_EOF)
		return kafka_topic_fail(following->job->topic, message->err, err);
	kafka_client_note_progress(&following->client);
	if (!message->err)
		take((ProtobufCBinaryData){ message->len, message->payload });
	end = &following->ends[message->partition];
	if (*end && (message->err || message->offset + 1 >= *end)) {
		*end = 0;
		following->behind--;
	}
	return 0;
}

/* Nothing is taken down: the process ends next, and a broker that is gone would delay that. */
int kafka_follow(const Corpoclaw__FollowJob *job, void (*take)(ProtobufCBinaryData value),
                 void (*caught_up)(void), struct error *err)
{
	_cleanup_(rd_kafka_topic_partition_list_destroyp) rd_kafka_topic_partition_list_t *starts =
		rd_kafka_topic_partition_list_new(1);
	static struct following following;
	rd_kafka_topic_t *topic;
	rd_kafka_queue_t *queue;
	int r = kafka_client_open(&following.client, job->source, &consumer, err)
	                ?: count_partitions(&following.client, job->topic, err);

	if (r <= 0)
		return r ?: kafka_topic_fail(job->topic, RD_KAFKA_RESP_ERR__UNKNOWN_TOPIC, err);
	following.job = job;
	following.count = job->log ? r : 1;
	following.ends = xcalloc(following.count, sizeof(*following.ends));
	r = find_starts(&following, starts, err);
	topic = rd_kafka_topic_new(following.client.handle, job->topic, NULL);
	queue = rd_kafka_queue_new(following.client.handle);
	for (int i = 0; !r && i < following.count; i++)
		if (!topic || rd_kafka_consume_start_queue(topic, starts->elems[i].partition,
		                                           starts->elems[i].offset, queue) < 0)
			r = kafka_topic_fail(job->topic, rd_kafka_last_error(), err);
	while (!r && following.behind)
		r = consume(&following, queue, take, err);
	if (!r)
		caught_up();
	while (!r)
		r = consume(&following, queue, take, err);
	return r;
}
