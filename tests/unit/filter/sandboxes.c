/* SPDX-License-Identifier: Apache-2.0 */
/* The latch, the limits, and what keeps one sandbox's affairs from another's. */
#include "agent/enforce/event_ring.h"
#include "tests/unit/filter/named.h"

#define ONE_ADDRESS ALLOW("{cidr: " SERVER "}")

FILTER_TEST(nothing_passes_before_the_start_or_after_the_latch)
{
	struct box *box = box_create(NULL), *neighbour = box_create(ONE_ADDRESS);
	struct conversation *talk = TCP_TO(box, SERVER, 22), *dns = UDP_TO(box, RESOLVER(box), 53);

	EXPECT(knock(talk), "drop");
	box_set_policy(box, ONE_ADDRESS);
	EXPECT(client_says(shake_hands(talk), filler(9)), "pass");
	EXPECT(knock(dns), "pass");

	box->stays_latched = true;
	EXPECT(knock(TCP_TO(box, "192.0.2.8", 1)), "drop kill:unlisted");
	EXPECT(client_says(talk, filler(9)), "drop");
	EXPECT(server_says(talk, filler(9)), "drop");
	EXPECT(knock(dns), "drop");
	EXPECT(knock(TCP_TO(box, SERVER, 22)), "drop");
	EXPECT(knock(TCP_TO(box, "192.0.2.8", 2)), "drop");
	cr_expect_eq(enforcer_violation(box->enforcer)->event.flow.key.remote_port, 1);

	EXPECT(knock(TCP_TO(neighbour, SERVER, 22)), "pass open");
	enforcer_latch(neighbour->enforcer, NULL);
	EXPECT(knock(TCP_TO(neighbour, SERVER, 22)), "drop");
}

FILTER_TEST(a_link_that_is_no_sandboxs_is_left_alone)
{
	struct box *box = box_create(V1),
		   foreign = { .link.ifindex = (int)if_nametoindex("uplink") };
	struct conversation *talk = UDP_TO(box, RESOLVER(box), 53);
	static struct frame frame;

	for (int i = 0; i < 4; i++) {
		const struct frame *original;

		talk->ports[IN] = i / 2 ? 53 : 80;
		original = frame_build(talk, i % 2, 0, 0, filler(20));
		frame = *original;
		EXPECT(box_filter(&foreign, i % 2, &frame), "pass");
		cr_expect(frame.size == original->size &&
		          !memcmp(frame.bytes, original->bytes, frame.size));
	}
	cr_expect_null(enforcer_violation(box->enforcer));
	EXPECT(knock(UDP_TO(box, RESOLVER(box), 80)), "drop kill:unlisted");
}

FILTER_TEST(grants_and_flows_belong_to_one_sandbox)
{
	struct box *box = NAMED_BOX("kill");
	struct box *other = box_create(EGRESS("kill", "{name: a.example}, {name: b.example}"));
	struct conversation *talk = CONNECT(box), stolen;

	cr_assert_str_eq(box->policy->digest_text, other->policy->digest_text);
	EXPECT(client_says(talk, GOOD), "pass open");
	EXPECT(knock(TCP_TO(other, SERVER, 443)), "drop kill:unlisted");
	stolen = *talk;
	stolen.box = other;
	EXPECT(client_says(&stolen, NOTHING), "drop kill:forged_source");
	EXPECT(server_says(&stolen, NOTHING), "drop");

	box_resolve(other, "a.example", SERVER);
	EXPECT(client_says(CONNECT(other), GOOD), "pass open");
	EXPECT(knock(UDP_TO(other, SERVER, 443)), "reject deny:quic");
	EXPECT(knock(UDP_TO(other, SERVER, 444)), "drop kill:unlisted");
}

FILTER_TEST(a_full_flow_table_stops_that_sandbox_alone)
{
	struct box *box = box_create(ONE_ADDRESS), *neighbour = box_create(ONE_ADDRESS);
	struct conversation *first = shake_hands(TCP_TO(box, SERVER, 22));

	for (int i = 1; i < FLOWS_MAX; i++)
		EXPECT(knock(TCP_TO(box, SERVER, 22)), "pass open");
	EXPECT(knock(TCP_TO(box, SERVER, 22)), "reject deny:flow_limit");
	EXPECT(knock(TCP_TO(neighbour, SERVER, 22)), "pass open");
	EXPECT(knock(UDP_TO(box, RESOLVER(box), 53)), "pass");
	EXPECT(client_says(first, filler(9)), "pass");
	EXPECT(send_next(first, OUT, RST, NOTHING), "pass closed:rule");
	EXPECT(knock(TCP_TO(box, SERVER, 22)), "pass open");
}

struct burst {
	struct box *box;
	size_t made, taken;
	uint64_t last_ns;
};

#define BURST ((size_t)2 * EVENT_RING_BYTES / sizeof(struct kernel_event))

static void refuse_more(struct burst *burst, size_t count)
{
	for (; count-- && burst->made < BURST; burst->made++)
		EXPECT(knock(UDP_TO(burst->box, SERVER, 443)), "reject");
}

static void take_slowly(void *context, const void *record, size_t size)
{
	const struct kernel_event *event = record;
	struct burst *burst = context;

	cr_assert(size == sizeof(*event) && event->time_ns >= burst->last_ns);
	burst->last_ns = event->time_ns;
	burst->taken++;
	refuse_more(burst, 4);
}

FILTER_TEST(a_burst_that_outruns_its_reader_by_more_than_the_ring_is_kept)
{
	struct burst burst = { .box = NAMED_BOX("deny") };
	_cleanup_(event_ring_close) struct event_ring ring = {};

	burst.box->ring_unread = true;
	cr_assert_eq(event_ring_open(&ring, burst.box->enforcer->own[OWN_RING]), 0);
	refuse_more(&burst, 1);
	while (event_ring_drain(&ring, take_slowly, &burst))
		;
	cr_expect_eq(burst.taken, BURST);
	cr_expect_eq(burst.box->enforcer->state->events_lost, 0);
}

FILTER_TEST(a_full_ring_counts_its_losses_and_keeps_the_cause_of_a_kill)
{
	const size_t flood = EVENT_RING_BYTES / sizeof(struct kernel_event) + 100;
	struct box *box = NAMED_BOX("kill"), *neighbour = box_create(ONE_ADDRESS);
	struct conversation *talk = CONNECT(box);
	const struct kernel_report *cause;

	box->ring_unread = box->stays_latched = true;
	for (size_t i = 0; i < flood; i++)
		EXPECT(knock(UDP_TO(box, SERVER, 443)), "reject");
	EXPECT(knock(TCP_TO(neighbour, SERVER, 22)), "pass open");
	EXPECT(client_says(talk, EVIL), "drop kill:wrong_server_name");
	cause = enforcer_violation(box->enforcer);
	cr_expect_str_eq(cause->text.name, "e.example");

	box->event_count = 0;
	box->ring_unread = false;
	knock(talk);
	cr_expect_geq(box->enforcer->state->events_lost, 100);
	cr_expect_eq(box->event_count + box->enforcer->state->events_lost, flood);
	cr_expect_eq(neighbour->enforcer->state->events_lost, 0);
}
