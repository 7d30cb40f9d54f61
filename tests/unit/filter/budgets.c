/* SPDX-License-Identifier: Apache-2.0 */
/* Upload budgets. */
#include "policy-compiler/intersect.h"
#include "tests/unit/filter/door.h"
#include "tests/unit/filter/named.h"

#define ALERT(size) "upload: {limit: " size ", response: alert}"
#define OPEN_SERVER(upload)                \
	ALLOW("{cidr: " SERVER ", " upload \
	      "}, {cidr: 192.0.2.0/24, protocol: udp}, {cidr: 192.0.2.8}")

static uint64_t used(const struct box *box, size_t meter)
{
	return box->enforcer->state->meters[meter].used;
}

FILTER_TEST(a_budget_counts_all_flows_to_the_byte_and_latches)
{
	struct box *box = box_create(OPEN_SERVER("upload: 3000"));
	struct conversation *first = CONNECT(box), *second = CONNECT(box);
	struct conversation *udp = UDP_TO(box, SERVER, 9);

	EXPECT(client_says(first, filler(1000)), "pass");
	EXPECT(server_says(first, filler(2500)), "pass");
	EXPECT(send_next(first, OUT, RST, NOTHING), "pass closed:rule");
	EXPECT(client_says(udp, filler(500)), "pass open");
	EXPECT(client_says(udp, filler(500)), "pass");
	EXPECT(send_at(TCP_TO(box, SERVER, 22), OUT, SYN, -1, filler(400)), "pass open");
	EXPECT(client_says(shake_hands(TCP_TO(box, "192.0.2.8", 22)), filler(2500)), "pass");
	EXPECT(client_says(second, filler(600)), "pass");
	cr_expect_eq(used(box, 0), 3000);

	box->stays_latched = true;
	EXPECT(client_says(second, filler(1)), "drop closed:upload_budget");
	cr_assert(enforcer_violation(box->enforcer));
	cr_expect_eq(used(box, 0), 3000);
}

FILTER_TEST(bytes_sent_again_are_free_up_to_a_point)
{
	struct box *box = box_create(OPEN_SERVER(ALERT("4000")));
	struct conversation *talk = CONNECT(box);
	size_t copies = 0;

	EXPECT(send_at(talk, OUT, ACK, 2000, filler(1000)), "pass");
	cr_expect_eq(used(box, 0), 3000);
	EXPECT(send_at(talk, OUT, ACK, 0, filler(2000)), "pass");
	EXPECT(send_at(talk, OUT, ACK, 2500, filler(1500)), "pass");
	cr_expect_eq(used(box, 0), 4000);
	while (copies < 100 && !strcmp(send_at(talk, OUT, ACK, 0, filler(2000)), "pass"))
		copies++;
	cr_expect_eq(copies, (4000 + RESENT_BYTES_SLACK - 2500) / 2000);
	cr_expect_eq(box->last.event.reason, REASON_UPLOAD_BUDGET);
}

FILTER_TEST(a_names_budget_follows_the_name)
{
	struct box *box = named_box(ALLOW("{name: a.example, " ALERT(
		"3000") "}, {name: b.example}, {cidr: " SERVER
	                ", ports: [80]}, {cidr: 10.0.0.3, ports: [3128], proxy: true}"));
	const struct bytes request = TEXT("CONNECT a.example:443 HTTP/1.1\r\n\r\n");
	struct conversation *tunnel = shake_hands(TCP_TO(box, "10.0.0.3", 3128));

	box_resolve(box, "b.example", SERVER);
	EXPECT(client_says(CONNECT(box), client_hello("b.example")), "pass open");
	cr_expect_eq(used(box, 0), 0);
	EXPECT(send_in_segments(CONNECT(box), GOOD, 20), "pass open");
	cr_expect_eq(used(box, 0), GOOD.size);
	EXPECT(client_says(tunnel, request), "pass");
	EXPECT(server_says(tunnel, TEXT("HTTP/1.1 200 OK\r\n\r\n")), "pass");
	EXPECT(client_says(tunnel, GOOD), "pass open");
	cr_expect_eq(used(box, 0), 2 * GOOD.size + request.size);

	EXPECT(client_says(shake_hands(TCP_TO(box, SERVER, 80)), filler(2900)),
	       "reject closed:upload_budget");
	EXPECT(knock(TCP_TO(box, SERVER, 80)), "reject deny:upload_budget");
	EXPECT(client_says(shake_hands(TCP_TO(box, SERVER6, 443)), GOOD),
	       "reject deny:upload_budget");
	EXPECT(client_says(CONNECT(box), client_hello("b.example")), "pass open");
}

FILTER_TEST(a_budget_at_a_door_narrows_by_itself)
{
	struct box *box = box_create(
		ALLOW("{name: m.example, upload: {limit: 1000, response: narrow}, " BROKER "},"
	              "{cidr: 0.0.0.0/0, ports: [22], upload: 1MiB}"));
	struct conversation *talk = TCP_TO(box, HTTPS_DOOR, 443);

	box_add_door(box, DOOR_HTTPS, 443);
	EXPECT(client_says(shake_hands(talk), client_hello("m.example")), "pass open");
	EXPECT(server_says(talk, server_hello()), "pass");
	cr_expect_eq(used(box, 0), 0);
	EXPECT(knock(TCP_TO(box, SERVER, 22)), "pass open");
	EXPECT(client_says(talk, filler(1000)), "reject closed:upload_budget");
	EXPECT(knock(TCP_TO(box, SERVER, 22)), "reject deny:narrowed");
}

FILTER_TEST(what_was_sent_outlasts_each_policy)
{
	struct box *box = box_create(ALLOW("{cidr: " SERVER "}"));
	struct conversation *talk = CONNECT(box);

	EXPECT(client_says(talk, filler(2000)), "pass");
	box_swap_policy(box, OPEN_SERVER(ALERT("1500")), 0);
	EXPECT(client_says(talk, filler(1000)), "pass");
	cr_assert_eq(enforcer_hold(box->enforcer), 0);
	EXPECT(send_at(talk, OUT, ACK, 3000, filler(1)), "drop");
	box_swap_policy(box, ALLOW("{cidr: " SERVER "}"), 0);
	EXPECT(client_says(talk, filler(2000)), "pass");

	/* Under another index, and inside a range with a budget of its own. */
	box_swap_policy(
		box,
		ALLOW("{cidr: 192.0.0.0/16, upload: 1MiB}, {cidr: " SERVER ", " ALERT("1500") "}"),
		0);
	EXPECT(client_says(talk, filler(500)), "pass");
	cr_expect(used(box, 0) == 500 && used(box, 1) == 1500);
	EXPECT(client_says(talk, filler(1)), "reject closed:upload_budget");
	box_swap_policy(box, OPEN_SERVER(ALERT("1500")), 0);
	EXPECT(knock(TCP_TO(box, SERVER, 443)), "reject deny:upload_budget");
	box_swap_policy(box, OPEN_SERVER(ALERT("1600")), 0);
	EXPECT(client_says(CONNECT(box), filler(100)), "pass");
	EXPECT(client_says(CONNECT(box), filler(1)), "reject closed:upload_budget");
}

FILTER_TEST(a_bounds_budget_is_not_multiplied_by_cutting_its_range)
{
	struct box *box = box_create(NULL);
	const char *bound =
		ALLOW("{name: a.example, cidr: 192.0.2.0/24, tls: false, " ALERT("1000") "}");

	box->policy = sample_compile(ALLOW("{cidr: 192.0.2.0/29}, {cidr: 192.0.2.8/29}"));
	cr_assert_eq(policy_intersect(&box->policy, sample_compile(bound), "the ceiling", NULL), 0);
	cr_assert_eq(enforcer_arm(box->enforcer, box->policy, NULL), 0);
	EXPECT(client_says(CONNECT(box), filler(600)), "pass");
	EXPECT(client_says(shake_hands(TCP_TO(box, "192.0.2.8", 443)), filler(600)),
	       "reject closed:upload_budget");
}
