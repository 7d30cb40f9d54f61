/* SPDX-License-Identifier: Apache-2.0 */
/* What the supervisor does to a running filter: a change of policy, and an inbound flow. */
#include <bpf/bpf.h>
#include <netinet/tcp.h>

#include "agent/enforce/flows.h"
#include "agent/enforce/grants.h"
#include "base/clock.h"
#include "tests/unit/filter/named.h"

#define BOTH_SERVERS \
	ALLOW("{cidr: " SERVER "}, {cidr: '" SERVER6 "'}, {cidr: " SERVER ", protocol: udp}")
#define HOUR_NS (3600 * NS_PER_SECOND)

static bool is_on_port_22(void *context _unused_, const struct flow *flow)
{
	return flow->key.remote_port == 22;
}

static void expect_cut(void *context _unused_, const struct kernel_report *report)
{
	cr_expect_eq(report->event.reason, REASON_POLICY_CHANGED);
}

static unsigned int cut_all_but_port_22(struct box *box)
{
	return flows_cut(box->enforcer, is_on_port_22, expect_cut, NULL);
}

/* The frame has become a reset that the sandbox's kernel will accept. */
static void expect_reset(const struct conversation *talk, const struct frame *frame)
{
	size_t start = talk->ipv6 ? IP6_END : IP4_END;
	struct tcphdr tcp;

	cr_assert_eq(frame->size, start + sizeof(tcp));
	memcpy(&tcp, frame->bytes + start, sizeof(tcp));
	cr_expect(frame_checksums_hold(frame));
	cr_expect_eq(tcp.th_flags, RST);
	cr_expect_eq(ntohl(tcp.th_seq), talk->start[IN] + talk->sent[IN]);
	cr_expect(ntohs(tcp.th_sport) == talk->ports[IN] &&
	          ntohs(tcp.th_dport) == talk->ports[OUT]);
}

FILTER_TEST(a_cut_flow_gives_the_sandbox_a_reset_whichever_end_sends)
{
	struct box *box = box_create(BOTH_SERVERS);
	struct conversation *talks[] = { CONNECT(box), shake_hands(TCP_TO(box, SERVER6, 443)) };
	struct conversation *kept = shake_hands(TCP_TO(box, SERVER, 22)),
			    *udp = UDP_TO(box, SERVER, 9);

	EXPECT(knock(udp), "pass open");
	EXPECT(server_says(talks[0], filler(77)), "pass");
	cr_assert_eq(cut_all_but_port_22(box), 3);
	box_swap_policy(box, V1, 0);

	for (size_t i = 0; i < 2 * ARRAY_SIZE(talks); i++) {
		struct conversation *talk = talks[i / 2];
		enum way way = i % 2 ? OUT : IN;
		struct frame *frame =
			frame_build(talk, way, ACK, (int)talk->sent[way], filler(2001));

		EXPECT(box_filter(box, way, frame), way == IN ? "pass" : "reject");
		expect_reset(talk, frame);
	}
	EXPECT(server_says(udp, filler(9)), "drop");
	EXPECT(client_says(udp, filler(9)), "reject");
	EXPECT(client_says(kept, filler(9)), "pass");
	EXPECT(server_says(kept, filler(9)), "pass");
	EXPECT(knock(talks[0]), "drop kill:unlisted");
}

FILTER_TEST(a_cut_flow_keeps_no_checked_bytes_and_its_port_starts_over)
{
	struct box *box = NAMED_BOX("kill");
	struct conversation *talk = CONNECT(box);

	EXPECT(client_says(talk, GOOD), "pass open");
	cr_assert_eq(cut_all_but_port_22(box), 1);
	cr_expect_eq(box_count(box, OWN_HELLO_CHUNKS), 0);
	cr_expect_eq(cut_all_but_port_22(box), 0);
	EXPECT(send_at(talk, OUT, ACK, 0, GOOD), "reject");

	talk->sent[OUT] = 0;
	EXPECT(client_says(shake_hands(talk), EVIL), "drop kill:wrong_server_name");
}

FILTER_TEST(while_the_policy_changes_only_open_flows_move)
{
	struct box *box = named_box(ALLOW("{name: a.example}, {cidr: " SERVER ", ports: [22]}"));
	struct conversation *open = shake_hands(TCP_TO(box, SERVER, 22)), *checking = CONNECT(box);
	struct conversation *next = TCP_TO(box, SERVER, 23);

	cr_assert_eq(enforcer_hold(box->enforcer), 0);
	EXPECT(client_says(open, filler(9)), "pass");
	EXPECT(server_says(open, filler(9)), "pass");
	EXPECT(knock(UDP_TO(box, RESOLVER(box), 53)), "pass");
	EXPECT(client_says(checking, EVIL), "drop");
	EXPECT(knock(TCP_TO(box, SERVER, 22)), "drop");
	EXPECT(knock(next), "drop");

	box_swap_policy(
		box, ALLOW("{name: e.example, cidr: " SERVER "}, {cidr: " SERVER ", ports: [23]}"),
		0);
	EXPECT(client_says(checking, EVIL), "pass open");
	EXPECT(knock(next), "pass open");
	cr_expect_eq(box->last.event.rule, 1 << RULE_POLICY_SHIFT);
	EXPECT(knock(TCP_TO(box, SERVER, 22)), "drop kill:unlisted");
}

FILTER_TEST(a_forgiven_address_is_denied_until_the_grace_ends)
{
	struct box *box = box_create(BOTH_SERVERS), *neighbour = box_create(V1);
	struct address network;

	box_swap_policy(box, ALLOW("{name: a.example, cidr: " SERVER "}"), HOUR_NS);
	address_parse("192.0.2.0", &network);
	cr_assert_eq(grants_forgive(box->enforcer->own[OWN_GRANTS], &network, ADDRESS_BITS - 3), 0);
	neighbour->enforcer->state->grace_ends_ns = box->enforcer->state->grace_ends_ns;

	EXPECT(knock(TCP_TO(box, SERVER, 22)), "reject deny:unlisted");
	EXPECT(knock(UDP_TO(box, "192.0.2.1", 9)), "reject deny:unlisted");
	EXPECT(client_says(CONNECT(box), EVIL), "reject deny:wrong_server_name");
	EXPECT(client_says(CONNECT(box), GOOD), "pass open");
	EXPECT(knock(TCP_TO(box, "192.0.2.8", 22)), "drop kill:unlisted");
	EXPECT(knock(TCP_TO(box, SERVER6, 22)), "drop kill:unlisted");
	EXPECT(knock(TCP_TO(neighbour, SERVER, 22)), "drop kill:unlisted");

	box->enforcer->state->grace_ends_ns = clock_ns(CLOCK_MONOTONIC);
	EXPECT(knock(TCP_TO(box, SERVER, 22)), "drop kill:unlisted");
}

static void admit(struct conversation *talk)
{
	const struct flow flow = {
		.key = { talk->addresses[IN], talk->ports[IN], talk->ports[OUT], IPPROTO_TCP },
		.phase = FLOW_OPEN,
		.reason = REASON_PUBLISHED,
		.via = VIA_RELAY,
	};

	cr_assert_eq(bpf_map_update_elem(talk->box->enforcer->own[OWN_FLOWS], &flow.key, &flow, 0),
	             0);
	EXPECT(send_at(talk, IN, SYN, -1, NOTHING), "pass");
	EXPECT(send_at(talk, OUT, SYN | ACK, -1, NOTHING), "pass");
}

FILTER_TEST(only_an_admitted_connection_comes_in_and_the_latch_cuts_it)
{
	struct box *box = box_create(V1);
	struct conversation *talk = TCP_TO(box, RESOLVER(box), 50000);

	EXPECT(send_at(talk, IN, SYN, -1, NOTHING), "drop");
	admit(talk);
	cr_expect_eq(cut_all_but_port_22(box), 0);
	EXPECT(server_says(talk, filler(5)), "pass");
	EXPECT(client_says(talk, filler(7)), "pass");
	EXPECT(send_next(talk, IN, RST, NOTHING), "pass closed:published");
	cr_expect(box->last.event.flow.bytes_sent == 7 && box->last.event.flow.bytes_received == 5);

	/* Its stragglers are no violation, and it is no door to the host. */
	EXPECT(send_at(talk, OUT, SYN | ACK, -1, NOTHING), "reject");
	EXPECT(send_next(talk, OUT, FIN, filler(7)), "reject");
	admit(talk);
	EXPECT(knock(talk), "drop closed:published kill:unlisted");

	admit(talk);
	enforcer_latch(box->enforcer, NULL);
	EXPECT(client_says(talk, filler(7)), "drop");
	EXPECT(server_says(talk, filler(5)), "drop");
}
