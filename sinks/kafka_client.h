/* SPDX-License-Identifier: Apache-2.0 */
/* A connection to a cluster, made the same way for the sink, `doctor` and `log verify`. */
#pragma once

#include <librdkafka/rdkafka.h>
#include <stdbool.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/error.h"
#include "schemas/sink.pb-c.h"

/* Must stay in place while it is open. Zeroed, it may be closed. */
struct kafka_client {
	rd_kafka_t *handle;
	const Corpoclaw__SinkConfig *config;
	uint64_t progress_ns; /* when the cluster last did something for us */
	uint64_t down_ns;     /* when, since then, it was first found out of reach; or 0 */
	struct error trouble; /* librdkafka's last complaint */
};

struct kafka_role {
	rd_kafka_type_t type;
	const char *const (*settings)[2]; /* they override the user's; the last name is NULL */
	void (*on_report)(rd_kafka_t *handle, const rd_kafka_message_t *message, void *client);
};

/* Settings for one who keeps no offsets, and from whom an open transaction hides nothing. */
#define KAFKA_PLAIN_CONSUMER                                                                \
	{ "allow.auto.create.topics", "false" }, { "auto.offset.reset", "error" },          \
		{ "enable.auto.commit", "false" }, { "enable.auto.offset.store", "false" }, \
		{ "enable.partition.eof", "true" }, { "isolation.level", "read_uncommitted" }

/* Borrows `config`. Connects in the background. */
int kafka_client_open(struct kafka_client *client, const Corpoclaw__SinkConfig *config,
                      const struct kafka_role *role, struct error *err);
/* Drops what is still queued. */
void kafka_client_close(struct kafka_client *client);

void kafka_client_note_progress(struct kafka_client *client);
/* For a loop that polls: fails, with the cause, once there is no use in waiting longer. */
int kafka_client_keep_waiting(struct kafka_client *client, struct error *err);

/* Of one topic, which then exists and may be seen, or with NULL of all. */
int kafka_client_describe(struct kafka_client *client, const char *topic,
                          const struct rd_kafka_metadata **out, struct error *err);
int kafka_topic_fail(const char *topic, rd_kafka_resp_err_t code, struct error *err);

DEFINE_CLEANUP(const struct rd_kafka_metadata *, rd_kafka_metadata_destroy)
DEFINE_CLEANUP(rd_kafka_topic_t *, rd_kafka_topic_destroy)
DEFINE_CLEANUP(rd_kafka_message_t *, rd_kafka_message_destroy)
