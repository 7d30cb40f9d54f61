/* SPDX-License-Identifier: Apache-2.0 */
/* Flows to a proxy. */
#include "policy-compiler/narrowed.h"
#include "tests/unit/filter/named.h"
#include "tests/unit/policy/random.h"

#define PROXY "10.0.0.3"
#define PROXY_RULE "{cidr: " PROXY ", ports: [3128], proxy: true}"
#define PROXIED_BOX(action)                                                         \
	box_create(V1 "egress: {on_violation: " action                              \
	              ", ignore: [noise.example], allow: [" PROXY_RULE              \
	              ", {cidr: 10.0.0.0/8}, {name: a.example}, {name: b.example}," \
	              "{name: ssh.example, ports: [22], tls: false}]}\n")
#define TO_PROXY(box) shake_hands(TCP_TO(box, PROXY, 3128))
#define REQUEST(target) "CONNECT " target " HTTP/1.1\r\nHost: " target "\r\n\r\n"
#define ASK(target) TEXT(REQUEST(target))
#define ESTABLISHED "HTTP/1.0 200 Connection established\r\nProxy-agent: x\r\n\r\n"
#define WHO_ARE_YOU "HTTP/1.1 407 Who\r\n"

/* The conversation lasts until the next is asked for. */
static struct conversation *ask(struct box *box, struct bytes request, struct bytes answer)
{
	static struct conversation talk;

	talk = *TO_PROXY(box);
	EXPECT(client_says(&talk, request), "pass");
	EXPECT(server_says(&talk, answer), "pass");
	return &talk;
}

FILTER_TEST(a_proxy_takes_only_a_connect_to_an_allowed_name)
{
	struct box *box = PROXIED_BOX("kill");
	struct conversation *talk = ask(box, ASK("a.example:443"), TEXT(ESTABLISHED));

	EXPECT(client_says(talk, GOOD), "pass open");
	cr_expect_str_eq(box->last.text.name, "a.example");
	cr_expect_eq(box->last.event.flow.far_port, 443);
	EXPECT(server_says(talk, server_hello()), "pass");
	EXPECT(client_says(talk, TEXT("anything")), "pass");
	cr_expect_eq(box_count(box, OWN_HELLO_CHUNKS), 0);

	EXPECT(client_says(TO_PROXY(box), ASK("e.example:443")), "drop kill:unlisted_target");
	cr_expect_str_eq(box->last.text.name, "e.example");
	EXPECT(client_says(TO_PROXY(box), ASK("a.example:22")), "drop kill:unlisted_target");
	EXPECT(client_says(TO_PROXY(box), ASK("10.0.0.4:443")), "drop kill:address_target");
	EXPECT(client_says(TO_PROXY(box), ASK("noise.example:443")), "reject deny:ignored");
	EXPECT(client_says(TO_PROXY(box), TEXT("GET http://a.example/")), "drop kill:not_connect");
	EXPECT(client_says(TO_PROXY(box), GOOD), "drop kill:not_connect");
	EXPECT(client_says(TO_PROXY(box), TEXT("CONNECT a.example:443 HTTP/1.1\r\nHost: e")),
	       "drop kill:bad_connect");
	EXPECT(knock(TCP_TO(box, PROXY, 3129)), "pass open");
}

FILTER_TEST(the_hello_in_a_tunnel_names_its_target)
{
	struct box *box = PROXIED_BOX("kill");
	struct bytes request = ASK("a.example:443"), yes = TEXT(ESTABLISHED);
	struct conversation *talk;

	EXPECT(client_says(ask(box, request, yes), client_hello("b.example")),
	       "drop kill:inner_server_name");
	cr_expect_str_eq(box->last.text.name, "b.example");
	EXPECT(client_says(ask(box, request, yes), request), "drop kill:not_tls");
	EXPECT(client_says(ask(box, request, yes), client_hello_with(NOTHING)),
	       "drop kill:no_server_name");

	talk = ask(box, request, yes);
	EXPECT(client_says(talk, GOOD), "pass open");
	EXPECT(send_at(talk, IN, ACK, 0, join(yes, hello_retry_request())), "pass");
	EXPECT(client_says(talk, EVIL), "drop kill:bad_hello");

	talk = ask(box, request, yes);
	EXPECT(client_says(talk, GOOD), "pass open");
	EXPECT(send_at(talk, IN, ACK, 0, join(yes, server_hello())), "pass");
	EXPECT(client_says(talk, KEY_EXCHANGE), "pass");

	talk = ask(box, ASK("ssh.example:22"), TEXT(ESTABLISHED "SSH-2.0\r\n"));
	EXPECT(client_says(talk, NOTHING), "pass open");
	EXPECT(send_next(talk, OUT, RST, filler(99)), "pass closed:rule");
}

FILTER_TEST(a_connect_and_its_answer_may_be_cut_anywhere)
{
	struct box *box = PROXIED_BOX("kill");
	struct bytes good = ASK("a.example:443"), evil = ASK("e.example:443");
	struct bytes yes = TEXT("HTTP/1.1 100 Wait\n\n" ESTABLISHED);

	for (size_t at = 1; at < yes.size; at++) {
		struct conversation *talk = TO_PROXY(box);

		EXPECT(send_in_segments(talk, evil, at), "drop kill:unlisted_target");
		cr_assert_leq(talk->sent[OUT], strlen("CONNECT e.example:443"));

		talk = TO_PROXY(box);
		EXPECT(send_in_segments(talk, good, at), "pass");
		EXPECT(send_at(talk, IN, ACK, (int)at, slice(yes, at, SIZE_MAX)), "drop");
		EXPECT(server_says(talk, slice(yes, 0, at)), "pass");
		EXPECT(send_at(talk, IN, ACK, (int)at / 2, slice(yes, at / 2, SIZE_MAX)), "pass");
		EXPECT(send_in_segments(talk, GOOD, at), "pass open");
	}
}

FILTER_TEST(nothing_passes_a_proxy_ahead_of_its_answer)
{
	struct box *box = PROXIED_BOX("kill");
	struct bytes good = ASK("ssh.example:22"), evil = ASK("bad.example:22");
	struct conversation *talk = TO_PROXY(box), lagging;

	EXPECT(client_says(talk, join(good, evil)), "drop kill:bad_connect");
	EXPECT(client_says(ask(box, good, NOTHING), evil), "drop kill:bad_connect");
	EXPECT(client_says(ask(box, good, TEXT("HTTP/1.1 200 OK\r\n")), evil),
	       "drop kill:bad_connect");

	talk = TO_PROXY(box);
	EXPECT(send_at(talk, OUT, ACK, 9, slice(good, 9, SIZE_MAX)), "drop");
	EXPECT(client_says(talk, good), "pass");
	EXPECT(send_at(talk, OUT, ACK, 0, good), "pass");
	EXPECT(send_at(talk, OUT, ACK, 0, evil), "drop kill:changed_bytes");

	/* An answer from one that does not have the request, or has not been given one. */
	talk = TO_PROXY(box);
	lagging = *talk;
	EXPECT(client_says(talk, good), "pass");
	EXPECT(server_says(&lagging, TEXT(ESTABLISHED)), "pass");
	EXPECT(send_at(talk, OUT, ACK, 0, evil), "drop");
	EXPECT(client_says(ask(box, NOTHING, TEXT(ESTABLISHED)), evil), "reject closed:no_tunnel");

	/* The stream cannot end within a target that has not been judged. */
	talk = ask(box, slice(evil, 0, 22), NOTHING);
	EXPECT(send_at(talk, OUT, FIN | ACK, 23, NOTHING), "drop");
	EXPECT(send_next(talk, OUT, FIN, NOTHING), "reject closed:no_tunnel");
	EXPECT(send_next(TO_PROXY(box), OUT, FIN, NOTHING), "pass");
}

FILTER_TEST(after_a_refusal_the_client_may_only_ask_again)
{
	/* The body is what an echo of the client's own words could be. */
	struct bytes no = TEXT(WHO_ARE_YOU "content-length: 19\r\n\r\nHTTP/1.1 200 OK\r\n\r\n");
	struct bytes request = ASK("ssh.example:22");
	struct box *box = PROXIED_BOX("kill");
	struct conversation *talk = ask(box, request, slice(no, 0, no.size - 19));

	EXPECT(client_says(talk, request), "drop");
	EXPECT(server_says(talk, slice(no, no.size - 19, SIZE_MAX)), "pass");
	EXPECT(client_says(talk, request), "pass");
	EXPECT(server_says(talk, TEXT(WHO_ARE_YOU "Content-Length: 0\r\n\r\n")), "pass");
	EXPECT(client_says(talk, ASK("a.example:443")), "pass");
	EXPECT(server_says(talk, TEXT(ESTABLISHED)), "pass");
	EXPECT(client_says(talk, GOOD), "pass open");

	EXPECT(client_says(ask(box, request, no), TEXT("SSH-2.0")), "drop kill:not_connect");
	EXPECT(client_says(ask(box, request, no), ASK("bad.example:22")),
	       "drop kill:unlisted_target");
	EXPECT(send_next(ask(box, request, no), OUT, RST, NOTHING), "pass closed:no_tunnel");

	/* Where the refusal's end cannot be told, the retry needs a new connection. */
	EXPECT(client_says(ask(box, request, TEXT(WHO_ARE_YOU "\r\n" ESTABLISHED)), request),
	       "reject closed:no_tunnel");
	no = TEXT(WHO_ARE_YOU "Content-Length: 0\r\nTransfer-Encoding: chunked\r\n\r\n");
	EXPECT(client_says(ask(box, request, no), request), "reject closed:no_tunnel");
}

FILTER_TEST(audit_passes_only_tunnels_to_names)
{
	struct box *box = PROXIED_BOX("audit");
	struct bytes yes = TEXT(ESTABLISHED), no = TEXT(WHO_ARE_YOU "Content-Length: 0\r\n\r\n");

	EXPECT(client_says(ask(box, ASK("e.example:443"), yes), EVIL),
	       "pass audit:unlisted_target");
	EXPECT(client_says(ask(box, ASK("a.example:443"), yes), EVIL),
	       "pass audit:inner_server_name");
	EXPECT(client_says(ask(box, ASK("e.example:443"), no), ASK("10.0.0.4:80")),
	       "reject deny:address_target");
	EXPECT(client_says(TO_PROXY(box), TEXT("GET ")), "reject deny:not_connect");
}

FILTER_TEST(verdict_and_rule_at_a_proxy_are_the_evaluators)
{
	static const char *const outcomes[] = { "pass open",
		                                "pass audit:", "reject deny:", "drop kill:" };
	struct box *box = box_create(NULL);
	size_t seen[ACTION_KILL + 1] = {};

	for (uint64_t round = 1; round <= 18; round++) {
		_cleanup_free_ char *rules = random_policy_text(round, false);
		_cleanup_buffer_ struct buffer text = {};
		uint64_t seed = ~round;

		buffer_printf(&text, "%s  - " PROXY_RULE "\n", rules);
		box_set_policy(box, text.data);
		box->enforcer->state->narrowed = round > 12;
		for (int i = 0; i < 30; i++) {
			struct address address;
			struct flow_query query = random_flow(&seed, &address);
			struct conversation talk = *TCP_TO(box, PROXY, 3128);
			struct flow_verdict verdict;
			const char *outcome;

			query.target = query.resolved_from ?: "e.example";
			query.target_port = query.port;
			query.port = 3128;
			query.udp = false;
			address_parse(PROXY, &address);
			verdict = (round > 12 ? policy_evaluate_narrowed
			                      : policy_evaluate_flow)(box->policy, &query);

			buffer_truncate(&text, 0);
			buffer_printf(&text, "CONNECT %s:%u HTTP/1.0\r\n\r\n", query.target,
			              query.target_port);
			outcome = knock(&talk);
			if (!strcmp(outcome, "pass")) {
				EXPECT(send_at(&talk, IN, SYN | ACK, -1, NOTHING), "pass");
				outcome = client_says(
					&talk, (struct bytes){ (uint8_t *)text.data, text.size });
			}
			if (!strcmp(outcome, "pass")) {
				EXPECT(server_says(&talk, TEXT(ESTABLISHED)), "pass");
				outcome = client_says(
					&talk, query.server_name ? client_hello(query.server_name)
								 : TEXT("SSH"));
			}
			if (strncmp(outcome, outcomes[verdict.action],
			            strlen(outcomes[verdict.action])) != 0 ||
			    (verdict.rule &&
			     box->last.event.rule != verdict.rule - box->policy->egress))
				cr_assert_fail("policy %d, flow %d: got '%s'", (int)round, i,
				               outcome);
			seen[verdict.action]++;
		}
	}
	for (size_t i = 0; i < ARRAY_SIZE(seen); i++)
		cr_expect_gt(seen[i], 10, "action %zu is hardly tested", i);
}
