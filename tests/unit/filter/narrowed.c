/* SPDX-License-Identifier: Apache-2.0 */
/* Narrowed egress. verdicts.c and tunnels.c hold new flows to the evaluator. */
#include "tests/unit/filter/door.h"
#include "tests/unit/filter/pod.h"

#define ONE_STAYS "{name: a.example, stays_open: true}, {name: b.example}"

static struct conversation *talk_to(struct conversation *talk, const char *name)
{
	EXPECT(client_says(shake_hands(talk), client_hello(name)), "pass open");
	EXPECT(server_says(talk, server_hello()), "pass");
	EXPECT(client_says(talk, filler(9)), "pass");
	return talk;
}

FILTER_TEST(narrowing_ends_open_flows_but_those_that_stay)
{
	struct box *box = named_box(ALLOW(ONE_STAYS ", {cidr: " SERVER ", protocol: udp}"));
	struct conversation *kept, *cut, *idle, *unnamed, *udp = UDP_TO(box, SERVER, 9);

	box_resolve(box, "b.example", SERVER);
	kept = talk_to(TCP_TO(box, SERVER, 443), "a.example");
	cut = talk_to(TCP_TO(box, SERVER, 443), "b.example");
	idle = talk_to(TCP_TO(box, SERVER, 443), "b.example");
	unnamed = CONNECT(box);
	EXPECT(knock(udp), "pass open");

	enforcer_narrow(box->enforcer);
	EXPECT(client_says(kept, filler(9)), "pass");
	EXPECT(client_says(cut, filler(9)), "reject closed:narrowed");
	cr_expect_eq(box->last.event.action, ACTION_DENY);
	EXPECT(client_says(cut, filler(9)), "reject");
	EXPECT(client_says(idle, NOTHING), "reject closed:narrowed");
	EXPECT(client_says(unnamed, client_hello("b.example")), "reject deny:narrowed");
	EXPECT(knock(udp), "reject closed:narrowed");
	EXPECT(knock(udp), "reject deny:narrowed");
	EXPECT(knock(TCP_TO(box, "192.0.2.99", 443)), "drop kill:unlisted");
	cr_expect_eq(box_count(box, OWN_FLOWS), 1);

	box_swap_policy(box, ALLOW("{name: a.example, cidr: " SERVER "}"), 0);
	EXPECT(client_says(kept, filler(9)), "reject closed:narrowed");
}

FILTER_TEST(narrowing_holds_at_a_door)
{
	struct box *box = box_create(ALLOW("{name: a.example, stays_open: true, " BROKER
	                                   "}, {name: b.example, " BROKER "}"));
	struct conversation *kept = TCP_TO(box, HTTPS_DOOR, 443),
			    *cut = TCP_TO(box, HTTPS_DOOR, 443);

	box_add_door(box, DOOR_HTTPS, 443);
	talk_to(kept, "a.example");
	talk_to(cut, "b.example");
	enforcer_narrow(box->enforcer);
	EXPECT(client_says(kept, filler(9)), "pass");
	EXPECT(client_says(cut, filler(9)), "reject closed:narrowed");
	talk_to(TCP_TO(box, HTTPS_DOOR, 443), "a.example");
	EXPECT(client_says(shake_hands(TCP_TO(box, HTTPS_DOOR, 443)), client_hello("b.example")),
	       "reject deny:narrowed");
}

static const char *visit(struct conversation *talk, uint16_t port)
{
	talk->ports[OUT] = port;
	return send_at(talk, IN, SYN, -1, NOTHING);
}

FILTER_TEST(a_narrowed_pod_answers_its_probes_and_nobody_else)
{
	struct box *box =
		pod_create(ALLOW("{cidr: " SERVER "}") "ingress: {publish: 3000}", pod_netns());
	struct conversation *client = TCP_TO(box, HOST4, 5000), *probe = TCP_TO(box, HOST4, 5001);
	struct conversation *out = TCP_TO(box, SERVER, 22);

	EXPECT(knock(out), "pass open");
	EXPECT(visit(client, 3000), "pass open");
	enforcer_narrow(box->enforcer);
	EXPECT(knock(out), "reject closed:narrowed");
	EXPECT(send_at(client, OUT, SYN | ACK, -1, NOTHING), "reject closed:narrowed");
	EXPECT(visit(client, 3000), "drop deny:narrowed");
	EXPECT(visit(probe, PROBE_PORT), "pass open");
	EXPECT(send_at(probe, OUT, SYN | ACK, -1, NOTHING), "pass");
}
