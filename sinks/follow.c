/* SPDX-License-Identifier: Apache-2.0 */
#include "sinks/follow.h"

#include <arpa/inet.h>
#include <sys/resource.h>

#include "base/fd.h"
#include "base/message.h"
#include "sinks/confine.h"
#include "sinks/kafka_follow.h"
#include "sinks/vouch.h"

#define JOB_MAX (16U << 20)
/* librdkafka unpacks a compressed batch whole, whatever that comes to. */
#define MEMORY_MAX (UINT64_C(1) << 30)

static void tell(const Corpoclaw__FollowNews *news)
{
	size_t size = corpoclaw__follow_news__get_packed_size(news);
	_cleanup_buffer_ struct buffer out = {};

	if (size > FOLLOW_NEWS_MAX)
		return;
	buffer_append(&out, &(uint32_t){ htonl(size) }, sizeof(uint32_t));
	message_pack(&news->base, &out);
	if (fd_write_all(FOLLOW_FD, out.data, out.size) < 0)
		_exit(EXIT_FAILURE);
}

#define TELL(type, ...)                                                               \
	tell(&(Corpoclaw__FollowNews){                                                \
		.base = PROTOBUF_C_MESSAGE_INIT(&corpoclaw__follow_news__descriptor), \
		.type_case = CORPOCLAW__FOLLOW_NEWS__TYPE_##type,                     \
		__VA_ARGS__ })

static void tell_order(ProtobufCBinaryData value)
{
	TELL(ORDER, .order = { MIN(value.len, FOLLOW_ORDER_MAX), value.data });
}

static struct vouching *vouching;

static void tell_vouched(const char *node, const Corpoclaw__Event *event)
{
	TELL(NODE, .node = (char *)node, .event = (Corpoclaw__Event *)event, .vouched = true);
}

/* Only the nodes' own records: their heartbeat shows who is there. */
static void tell_record(ProtobufCBinaryData value)
{
	_cleanup_(parcel_clear) struct parcel parcel = {};
	const Corpoclaw__Event *event;

	if (!parcel_load(&parcel, value, NULL) || *parcel.tenant)
		return;
	vouching_take(vouching, &parcel);
	if (parcel.envelope->head_proof)
		return;
	event = parcel_event(&parcel);
	TELL(NODE, .node = parcel.envelope->node,
	     .event = event->type_case == CORPOCLAW__EVENT__TYPE_ADMIN ? (Corpoclaw__Event *)event
	                                                               : NULL);
}

static void tell_caught_up(void)
{
	TELL(CAUGHT_UP, .caught_up = true);
}

static int serve(uid_t id, struct error *err)
{
	static Corpoclaw__FollowJob *job;
	_cleanup_buffer_ struct buffer packed = {};
	_cleanup_(trust_free) struct trust roster = {};
	uint32_t size;
	int r;

	/* It fails where the limit is lower already. */
	setrlimit(RLIMIT_DATA, &(struct rlimit){ MEMORY_MAX, MEMORY_MAX });
	r = sink_confine(id);
	if (r < 0)
		return error_errno(err, r, "cannot confine the process that talks to Kafka");
	if (fd_read_exact(FOLLOW_FD, &size, sizeof(size)) == 0 && ntohl(size) <= JOB_MAX &&
	    fd_read_exact(FOLLOW_FD, buffer_extend(&packed, ntohl(size)), ntohl(size)) == 0)
		job = message_unpack(&corpoclaw__follow_job__descriptor, packed.data, packed.size);
	if (!job || !job->source)
		return error_set(err, EBADMSG, "the request is malformed");
	if (*job->roster &&
	    trust_add_text(&roster, "the roster", job->roster, strlen(job->roster), err) < 0)
		return -EINVAL;
	vouching = vouching_new(&roster, tell_vouched);
	/* First, so that nothing that is wrong with the log's topic holds an order back. */
	if (job->order.len) {
		r = kafka_publish(job->source, job->order_topic, job->order, err);
		if (r < 0)
			return r;
		TELL(PUBLISHED, .published = true);
	}
	return kafka_follow(job, job->log ? tell_record : tell_order, tell_caught_up, err);
}

int follow_main(uid_t id)
{
	struct error err;

	serve(id, &err);
	TELL(FAILURE, .failure = err.message);
	return EXIT_FAILURE;
}
