/* SPDX-License-Identifier: Apache-2.0 */
/* Records become envelopes, and checkpoints bring head proofs with them. */
#include "agent/ship/feeder.h"
#include "agent/ship/settings.h"
#include "base/alloc.h"
#include "base/clock.h"
#include "evidence/kafka_topic.h"
#include "evidence/outline.h"
#include "evidence/wire.h"

#define BATCH_BYTES (8U << 20)
/* Later than any clock, and within what JSON's integers hold. */
#define TIME_MAX_NS ((uint64_t)INT64_MAX)

static bool takes_tenant(const Corpoclaw__SinkSettings *settings, const char *tenant)
{
	return !settings->n_tenants ||
	       bsearch((void *)&tenant, (void *)settings->tenants, settings->n_tenants,
	               sizeof(char *), strings_compare);
}

/* Its reader may have some tenants' records only, or not the start of the log. */
static bool takes_head_proofs(const Corpoclaw__SinkSettings *settings)
{
	const Corpoclaw__SinkConfig *config = settings->config;

	return !sink_is_webhook(settings) &&
	       (settings->n_tenants || kafka_topic_is_per_tenant(config->topic) ||
	        !strcmp(config->format, "protobuf"));
}

static void add_parcel(struct feeder *feeder, Corpoclaw__Envelope *envelope,
                       const struct log_record *record, uint64_t time_ns)
{
	struct sink_item item;
	uint8_t *at;

	envelope->version = ENVELOPE_VERSION;
	envelope->node = feeder->plan->settings->config->node;
	item.size = corpoclaw__envelope__get_packed_size(envelope);
	at = buffer_extend(&feeder->sink.out, sizeof(item) + item.size);
	corpoclaw__envelope__pack(envelope, at + sizeof(item));
	item.id = record ? record->hash : hash_of_bytes(at + sizeof(item), item.size);
	memcpy(at, &item, sizeof(item));
	*ARRAY_PUSH(feeder->marks, feeder->mark_count) =
		(struct mark){ .id = item.id,
		               .sequence = record ? record->fields.sequence : 0,
		               .time_ns = time_ns,
		               .then = feeder->read };
}

/* A tenant's reader takes silence for a dead node, so it too needs a proof at each heartbeat. */
static bool is_time_for_all(const struct feeder *feeder, const struct checkpoint *says)
{
	uint64_t interval = feeder->plan->heartbeat_ms * NS_PER_MS;

	/* The heartbeat runs on another clock than the checkpoints' times, and may seem early. */
	return says->hands_over ||
	       says->time_ns - feeder->all_proven_ns >= interval - interval / 10;
}

static void add_head_proofs(struct feeder *feeder, const char *note, uint64_t time_ns)
{
	_cleanup_(heads_tree_free) struct heads_tree tree = {};
	_cleanup_free_ struct tenant_head *heads = NULL;
	struct checkpoint says;
	size_t count;
	bool all;

	if (checkpoint_parse(note, &says, NULL) < 0)
		return;
	all = is_time_for_all(feeder, &says);
	if (all)
		feeder->all_proven_ns = says.time_ns;
	heads = chain_list_tenants(&feeder->reader->chain, &count);
	heads_tree_build(&tree, heads, count);
	for (size_t i = 0; i < count; i++) {
		Corpoclaw__Envelope envelope = CORPOCLAW__ENVELOPE__INIT;
		struct chain_head *proven;
		struct head_proof proof;

		if (!takes_tenant(feeder->plan->settings, heads[i].tenant))
			continue;
		proven = chain_tenant(&feeder->proven, heads[i].tenant);
		if (!all && proven->sequence == heads[i].head.sequence)
			continue;
		*proven = heads[i].head;
		heads_tree_prove(&tree, i, note, &proof);
		envelope.head_proof = &proof.message;
		add_parcel(feeder, &envelope, NULL, time_ns);
	}
}

/* As after a start over. A clock that was ahead at the time must silence nothing. */
static bool is_from_before(const struct feeder *feeder, uint64_t time_ns)
{
	return time_ns < feeder->cursor.created_ns &&
	       feeder->cursor.created_ns <= clock_ns(CLOCK_REALTIME);
}

static void add_record(struct feeder *feeder, const struct log_record *record)
{
	const Corpoclaw__SinkSettings *settings = feeder->plan->settings;
	uint64_t time_ns =
		MIN(wire_find(record->fields.event, EVENT_FIELD_TIME).number, TIME_MAX_NS);
	Corpoclaw__Envelope envelope = CORPOCLAW__ENVELOPE__INIT;
	_cleanup_(event_free_unpackedp) Corpoclaw__Event *event = NULL;

	if (sink_is_webhook(settings) && is_from_before(feeder, time_ns))
		return;
	if (takes_tenant(settings, record->tenant)) {
		envelope.record = record->stored;
		if (!settings->withhold_personal)
			envelope.personal = record->personal;
		add_parcel(feeder, &envelope, record, time_ns);
	}
	if (!*record->tenant && takes_head_proofs(settings) &&
	    wire_find(record->fields.event, CORPOCLAW__EVENT__TYPE_CHECKPOINT).id)
		event = log_record_event(record);
	if (event && event->type_case == CORPOCLAW__EVENT__TYPE_CHECKPOINT)
		add_head_proofs(feeder, event->checkpoint->note, time_ns);
}

/* The cursor passes a record together with the last parcel that was made up to there. */
static void pass_record(struct feeder *feeder, const struct log_record *record, struct mark *alone)
{
	struct mark *mark = feeder->mark_count ? &feeder->marks[feeder->mark_count - 1] : alone;

	mark->missed += record->fields.sequence - feeder->read.sequence - 1;
	mark->then = feeder->read = (struct chain_head){ record->fields.sequence, record->hash };
}

static void drop_settled_marks(struct feeder *feeder)
{
	feeder->mark_count = feeder_unsettled(feeder);
	if (feeder->mark_count)
		memmove(feeder->marks, feeder->marks + feeder->marks_settled,
		        feeder->mark_count * sizeof(*feeder->marks));
	feeder->marks_settled = 0;
}

int feeder_make_batch(struct feeder *feeder, struct error *err)
{
	uint64_t from = feeder->read.sequence;
	struct buffer *out = &feeder->sink.out;
	struct sink_block block;
	struct mark alone = {};
	size_t earlier;
	int r = 1;

	drop_settled_marks(feeder);
	earlier = feeder->mark_count;
	buffer_extend(out, sizeof(block));
	for (size_t i = 0; r > 0 && i < FEEDER_BATCH_COUNT && out->size < BATCH_BYTES; i++) {
		const struct log_record *record;

		r = feeder_next_record(feeder, &record, err);
		if (r > 0) {
			add_record(feeder, record);
			pass_record(feeder, record, &alone);
		}
	}
	feeder->at_end = r == 0;
	if (r >= 0 && feeder->read.sequence != from)
		r = log_reader_sync(feeder->reader, err);
	if (r < 0)
		return r;

	block = (struct sink_block){ out->size - sizeof(block), feeder->mark_count - earlier };
	memcpy(out->data, &block, sizeof(block));
	if (!block.count)
		buffer_truncate(out, 0);
	if (alone.then.sequence) {
		feeder->cursor.shipped = alone.then;
		feeder->cursor.missed += alone.missed;
	}
	if (feeder->read.sequence != from)
		feeder_settle(feeder, 0, NULL);
	return 0;
}
