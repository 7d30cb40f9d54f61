/* SPDX-License-Identifier: Apache-2.0 */
/* A destination's labels. A label that is new gives a record, which reads as "open" here. */
#include "tests/unit/filter/named.h"

#define ELSEWHERE "198.51.100.9"
#define PROXY "10.0.0.3"

static struct sandbox *watch_labels(struct box *box)
{
	struct sandbox *state = box->enforcer->state;

	state->has_taint = state->taint_narrows = true;
	return state;
}

static struct conversation *greet(struct conversation *talk, const char *name)
{
	EXPECT(client_says(shake_hands(talk), client_hello(name)), "pass open");
	return talk;
}

FILTER_TEST(the_second_label_narrows_with_its_first_byte)
{
	struct box *box = named_box(ALLOW("{name: a.example, labels: untrusted}, {name: b.example},"
	                                  "{cidr: " ELSEWHERE "/32, protocol: udp},"
	                                  "{cidr: 198.51.100.0/24, ports: 1, labels: private}"));
	struct conversation *plain, *labelled, *udp = UDP_TO(box, ELSEWHERE, 9);
	struct sandbox *state = watch_labels(box);

	box_resolve(box, "b.example", SERVER);
	plain = greet(TCP_TO(box, SERVER, 443), "b.example");
	labelled = greet(TCP_TO(box, SERVER, 443), "a.example");
	EXPECT(server_says(plain, server_hello()), "pass");
	EXPECT(server_says(labelled, NOTHING), "pass");
	EXPECT(knock(udp), "pass open");
	cr_assert_eq(state->labels, 0);

	EXPECT(server_says(labelled, server_hello()), "pass open");
	cr_expect_eq(box->last.event.type, EVENT_LABELLED_FLOW);
	cr_expect_str_eq(box->last.text.name, "a.example");
	cr_assert_eq(state->labels, LABEL_UNTRUSTED);
	EXPECT(server_says(labelled, filler(9)), "pass");
	EXPECT(client_says(plain, filler(9)), "pass");

	EXPECT(server_says(udp, filler(9)), "pass open");
	cr_expect_eq(box->last.event.operation, LABEL_PRIVATE);
	EXPECT(client_says(plain, filler(9)), "reject closed:narrowed");
}

FILTER_TEST(a_flow_that_shows_no_name_has_the_labels_of_its_address)
{
	struct box *box =
		named_box(ALLOW("{name: a.example, labels: private}, {cidr: " SERVER "}"));
	struct conversation *talk = TCP_TO(box, SERVER, 22);
	struct sandbox *state = watch_labels(box);

	EXPECT(knock(talk), "pass open");
	EXPECT(send_at(talk, IN, SYN | ACK, -1, NOTHING), "pass");
	EXPECT(server_says(talk, filler(9)), "pass open");
	cr_expect_eq(state->labels, LABEL_PRIVATE);
}

FILTER_TEST(labels_hold_through_a_proxy_and_follow_a_change_of_policy)
{
#define PROXIED(more) \
	ALLOW("{cidr: " PROXY ", ports: 3128, proxy: true}, {name: a.example, tls: false" more "}")
	struct box *box = box_create(PROXIED(""));
	struct conversation *talk = shake_hands(TCP_TO(box, PROXY, 3128));
	struct sandbox *state = watch_labels(box);

	client_says(talk, TEXT("CONNECT a.example:443 HTTP/1.1\r\nHost: a.example:443\r\n\r\n"));
	server_says(talk, TEXT("HTTP/1.0 200 OK\r\n\r\n"));
	client_says(talk, filler(9));
	EXPECT(server_says(talk, filler(9)), "pass");
	cr_assert_eq(state->labels, 0);

	box_swap_policy(box, PROXIED(", labels: untrusted"), 0);
	EXPECT(server_says(talk, filler(9)), "pass open");
	cr_expect_eq(state->labels, LABEL_UNTRUSTED);
}
