/* SPDX-License-Identifier: Apache-2.0 */
/* A sink's process: it takes batches from its feeder, and tries until each parcel is settled. */
#include <signal.h>

#include "base/alloc.h"
#include "base/backoff.h"
#include "base/message.h"
#include "base/reader.h"
#include "sinks/confine.h"
#include "sinks/feeder_link.h"
#include "sinks/fleet_check.h"
#include "sinks/follow.h"
#include "sinks/parcel.h"

struct courier {
	const struct sink_type *type;
	struct sink *sink;
	struct buffer block;
	struct parcel *parcels;
	struct parcel **chosen;
	size_t capacity; /* of those two */
	size_t count;
	size_t reported; /* all before this one are settled, and the feeder knows */
};

static int load_batch(struct courier *courier, struct error *err)
{
	size_t count = feeder_read_block(&courier->block);
	struct reader reader = reader_of(courier->block.data, courier->block.size);

	if (count > courier->capacity) {
		courier->parcels = xreallocarray(courier->parcels, count, sizeof(struct parcel));
		courier->chosen = (struct parcel **)xreallocarray((void *)courier->chosen, count,
		                                                  sizeof(struct parcel *));
		courier->capacity = count;
	}
	courier->count = count;
	courier->reported = 0;
	for (size_t i = 0; i < count; i++) {
		const uint8_t *at = reader_bytes(&reader, sizeof(struct sink_item));
		struct sink_item item = {};
		ProtobufCBinaryData packed;

		if (at)
			memcpy(&item, at, sizeof(item));
		packed = (ProtobufCBinaryData){ item.size,
			                        (uint8_t *)reader_bytes(&reader, item.size) };
		if (reader.failed || !parcel_load(&courier->parcels[i], packed, &item.id))
			return error_set(err, EBADMSG, "the feeder's batch is malformed");
	}
	return 0;
}

static size_t choose_pending(struct courier *courier)
{
	size_t count = 0, bytes = 0;

	for (size_t i = courier->reported; i < courier->count && count < courier->type->batch_count;
	     i++) {
		struct parcel *parcel = &courier->parcels[i];

		if (parcel->fate != FATE_PENDING)
			continue;
		bytes += parcel->packed.len;
		if (count && bytes > courier->type->batch_bytes)
			break;
		courier->chosen[count++] = parcel;
	}
	return count;
}

static void report_delivered(size_t *count)
{
	if (*count)
		feeder_tell(SINK_DELIVERED, *count, "");
	*count = 0;
}

/* Whether there was any progress to report. */
static bool report_settled(struct courier *courier)
{
	size_t before = courier->reported, delivered = 0;

	for (; courier->reported < courier->count; courier->reported++) {
		struct parcel *parcel = &courier->parcels[courier->reported];

		if (parcel->fate == FATE_PENDING)
			break;
		if (parcel->fate == FATE_REFUSED) {
			report_delivered(&delivered);
			feeder_tell(SINK_REFUSED, 1, parcel->refusal ?: "");
		} else {
			delivered++;
		}
		parcel_clear(parcel);
	}
	report_delivered(&delivered);
	return courier->reported > before;
}

static void deliver_batch(struct courier *courier)
{
	unsigned int failures = 0;

	while (courier->reported < courier->count) {
		struct error err = { "the destination settled nothing" };
		size_t count = choose_pending(courier);
		int r = courier->type->deliver(courier->sink, courier->chosen, count, &err);

		if (report_settled(courier))
			failures = 0;
		else
			r = -EAGAIN;
		if (r < 0)
			feeder_tell(SINK_FAILED, 0, err.message);
		feeder_pause(r < 0 ? backoff_ms(failures++) : 0);
	}
}

static int open_sink(struct courier *courier, struct error *err)
{
	static Corpoclaw__SinkConfig *config;

	feeder_read_block(&courier->block);
	config = message_unpack(&corpoclaw__sink_config__descriptor, courier->block.data,
	                        courier->block.size);
	courier->type = config ? sink_type_find(config->type) : NULL;
	if (!courier->type)
		return error_set(err, ENOTSUP, "this build has no sink of that type");
	return courier->type->open(config, &courier->sink, err);
}

static int probe(struct courier *courier, struct error *err)
{
	int r = courier->type->probe(courier->sink, err);

	if (r == 0)
		feeder_tell(SINK_PROBED, 0, courier->type->unproven ?: "");
	return r;
}

static int serve(uid_t id, bool probing, struct error *err)
{
	static struct courier courier;
	int r = sink_confine(id);

	if (r < 0)
		return error_errno(err, r, "cannot confine the sink's process");
	r = open_sink(&courier, err);
	if (r < 0)
		return r;
	if (probing)
		return probe(&courier, err);
	feeder_tell(SINK_OPENED, 0, "");
	while ((r = load_batch(&courier, err)) == 0)
		deliver_batch(&courier);
	return r;
}

int main(int argc, char **argv)
{
	struct error err = { "the sink's program is of another version; restart the agent" };
	int r = -EPROTO;

	if (argc < 2) {
		fputs(SINK_PROGRAM ": only the agent starts this program\n", stderr);
		return EXIT_FAILURE;
	}
	signal(SIGPIPE, SIG_IGN);
	signal(SIGXFSZ, SIG_IGN);
	if (!strcmp(argv[1], FLEET_CHECK_ARGUMENT))
		return fleet_check_main();
	if (argc == 3 && !strcmp(argv[1], FOLLOW_ARGUMENT))
		_exit(follow_main(strtoul(argv[2], NULL, 10)));
	if (argc >= 4 && !strcmp(argv[1], SINK_PROTOCOL))
		r = serve(strtoul(argv[2], NULL, 10), !strcmp(argv[3], "probe"), &err);
	if (r < 0)
		feeder_tell(SINK_FAILED, 0, err.message);
	/* Not exit(): a library's threads may still be running. */
	_exit(r < 0 ? EXIT_FAILURE : EXIT_SUCCESS);
}
