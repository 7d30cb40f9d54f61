/* SPDX-License-Identifier: Apache-2.0 */
/* The kernel against the reference evaluator. */
#include "policy-compiler/narrowed.h"
#include "tests/unit/filter/door.h"
#include "tests/unit/policy/random.h"

/* Plays the flow up to the event that decides it. */
static const char *play(struct box *box, const struct flow_query *query)
{
	struct address_text address = address_format(query->address);
	struct conversation talk = conversation(box, query->udp ? IPPROTO_UDP : IPPROTO_TCP,
	                                        address.text, query->port);
	const char *outcome;

	if (query->resolved_from)
		box_resolve(box, query->resolved_from, address.text);
	outcome = knock(&talk);
	if (strcmp(outcome, "pass") == 0) {
		EXPECT(send_at(&talk, IN, SYN | ACK, -1, NOTHING), "pass");
		outcome = client_says(&talk, query->server_name ? client_hello(query->server_name)
		                                                : TEXT("SSH-2.0\r\n"));
	}
	return outcome;
}

/* Once narrowed, a flow is logged with the rule that would have passed it before. */
static void compare_with_evaluator(bool narrowed, uint64_t rounds)
{
	static const char *const outcomes[] = { "pass open",
		                                "pass audit:", "reject deny:", "drop kill:" };
	struct box *box = box_create(NULL);
	size_t seen[ACTION_KILL + 1] = {};

	box_add_door(box, DOOR_HTTPS, 22);
	for (uint16_t port = 440; port <= 450; port++)
		box_add_door(box, DOOR_HTTPS, port);
	for (uint64_t round = 1; round <= rounds; round++) {
		_cleanup_free_ char *text = random_policy_text(round, false);
		uint64_t seed = ~round;

		box_set_policy(box, text);
		box->enforcer->state->narrowed = narrowed;
		for (int i = 0; i < 60; i++) {
			struct address address;
			struct flow_query query = random_flow(&seed, &address);
			struct flow_verdict verdict =
				(narrowed ? policy_evaluate_narrowed
			                  : policy_evaluate_flow)(box->policy, &query);
			const char *outcome = play(box, &query), *wanted = outcomes[verdict.action];

			if (strncmp(outcome, wanted, strlen(wanted)) != 0 ||
			    (!narrowed &&
			     box->last.event.rule !=
			             (verdict.rule ? verdict.rule - box->policy->egress : NO_RULE)))
				cr_assert_fail(
					"policy %d, flow %d: wanted '%s', got '%s' by rule %d",
					(int)round, i, wanted, outcome, box->last.event.rule);
			seen[verdict.action]++;
			box_forget_grants(box);
		}
	}
	for (size_t i = 0; i < ARRAY_SIZE(seen); i++)
		cr_expect(narrowed && i == ACTION_AUDIT ? !seen[i] : seen[i] > rounds,
		          "action %zu came %zu times", i, seen[i]);
}

FILTER_TEST(verdict_and_rule_are_the_evaluators)
{
	compare_with_evaluator(false, 60);
}

FILTER_TEST(the_narrowed_verdict_is_the_evaluators)
{
	compare_with_evaluator(true, 30);
}
