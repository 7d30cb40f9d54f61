/* SPDX-License-Identifier: Apache-2.0 */
/* `broker.mcp` in a policy: its errors, its one spelling, and what a ceiling leaves of it. */
#include "base/alloc.h"
#include "policy-compiler/intersect.h"
#include "policy-compiler/tools.h"
#include "tests/unit/policy/sample.h"

#define ZEROS "000000000000000000000000000000000000000000000000000000000000000"
#define PIN(digit) "'sha256:" ZEROS digit "'"
#define BROKER(terms) ALLOW("{name: t.example, broker: {\n" terms "}}")
#define TOOL(keys) "mcp: {tools: [{name: t, effect: read, pin: " PIN("a") ",\n" keys "}]}"
#define STDIO(command) "mcp: {stdio: {command: " command ", policy: offline, directory: /srv}}"

Test(tool_terms, errors_name_the_place_and_the_cause)
{
	static const char *const cases[][3] = {
		{ BROKER("mcp: {tools: [{name: t}]}"), "3:15", "needs 'name', 'pin' and 'effect'" },
		{ BROKER("mcp: {tools: [{name: t, pin: abc}]}"), "3:30", "not a pin" },
		{ BROKER("mcp: {tools: [{name: 't*'}]}"), "3:22", "wildcard" },
		{ BROKER(TOOL("}, {name: t, effect: write, pin: " PIN("b"))), "4:4",
		  "listed twice" },
		{ BROKER(TOOL("arguments: {properties: {a: {maxLenght: 5}}}")), "4:41",
		  "did you mean 'maxLength'" },
		{ BROKER(TOOL("arguments: {format: uri}")), "4:21", "checks nothing" },
		{ BROKER(TOOL("arguments: {maximum: '5'}")), "4:22", "takes a number" },
		{ BROKER(TOOL("arguments: {then: {}}")), "4:12", "without 'if'" },
		{ BROKER(TOOL("arguments: {$ref: 'https://a.example/s'}")), "4:19",
		  "in this schema" },
		{ BROKER(TOOL("arguments: {$ref: '#/const', const: {x: 1}}")), "4:41",
		  "keyword 'x'" },
		{ BROKER(TOOL("arguments: {pattern: '('}")), "4:22", "no regular expression" },
		{ BROKER(TOOL("redact: ['[a']")), "4:10", "no regular expression" },
		{ BROKER(TOOL("max_result: 9MiB")), "4:13", "at most 8MiB" },
		{ BROKER("mcp: {methods: [tools/call]}"), "3:17", "'methods'" },
		{ BROKER("mcp: {path: /a/*}"), "3:13", "one exact path" },
		{ BROKER("mcp: {}, requests: [POST /MCP/]"), "3:20", "round the tool gateway" },
		{ BROKER("mcp: {}, requests: [POST /api/*]"), "3:20", "round the tool gateway" },
		{ BROKER("mcp: {stdio: {command: a}}"), "3:14", "needs 'command', 'policy'" },
		{ BROKER(STDIO("a") ", svid: true"), "3:14", "no upstream" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		_cleanup_free_ char *place = xasprintf("p.yaml:%s", cases[i][1]);

		sample_expect_error(FILES("p.yaml", cases[i][0]), place, cases[i][2]);
	}
}

Test(tool_terms, one_meaning_has_one_digest)
{
	static const char *const meanings[][2] = {
		{ BROKER("mcp: {}"), BROKER("mcp: {path: /mcp, tools: [], instructions: no}") },
		{ BROKER(TOOL("")), BROKER(TOOL("max_result: 1MiB, idempotency: Optional")) },
		{ BROKER(TOOL("redact: [a, b]")), BROKER(TOOL("redact: [b, a, b]")) },
		{ BROKER(TOOL("arguments: {enum: [1, a], title: x}")),
		  BROKER(TOOL("arguments: {\"title\": \"x\", \"enum\": [1.0, \"a\"]}")) },
		{ BROKER(TOOL("arguments: {enum: ['1', a], title: x}")) },
		{ BROKER(TOOL("idempotency: required")) },
		{ BROKER(STDIO("[a, b]")) },
		{ BROKER(STDIO("[b, a]")) },
	};
	char digests[ARRAY_SIZE(meanings)][POLICY_DIGEST_SIZE];

	for (size_t i = 0; i < ARRAY_SIZE(meanings); i++) {
		_cleanup_policy_ struct policy *one = sample_compile(meanings[i][0]);
		_cleanup_policy_ struct policy *other =
			sample_compile(meanings[i][1] ?: meanings[i][0]);

		cr_expect_str_eq(one->digest_text, other->digest_text, "%s", meanings[i][0]);
		memcpy(digests[i], one->digest, POLICY_DIGEST_SIZE);
		for (size_t j = 0; j < i; j++)
			cr_expect(memcmp(digests[i], digests[j], POLICY_DIGEST_SIZE), "%zu, %zu", i,
			          j);
	}
}

Test(tool_terms, a_ceiling_keeps_its_gateway)
{
	static const char *const cases[][3] = {
		{ BROKER(""), BROKER(TOOL("")), BROKER(TOOL("")) },
		{ BROKER(TOOL("")), BROKER("requests: [POST /*]"), BROKER(TOOL("")) },
		{ BROKER("requests: [POST /mcp]"), BROKER(TOOL("")), BROKER(TOOL("")) },
		{ BROKER("requests: [GET /a]"), BROKER("mcp: {}, requests: [GET /a]"), V1 },
		{ BROKER("mcp: {path: /a}"), BROKER("mcp: {}"), V1 },
		{ BROKER(STDIO("a")), BROKER(STDIO("b")), V1 },
		{ BROKER(STDIO("a")), BROKER("mcp: {}"), V1 },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		_cleanup_policy_ struct policy *got = sample_under(cases[i][0], cases[i][1]);
		_cleanup_policy_ struct policy *wanted = sample_compile(cases[i][2]);

		cr_assert_eq(got->egress_count, wanted->egress_count, "case %zu", i);
		cr_expect(!got->egress_count ||
		                  !terms_compare(got->egress->broker, wanted->egress->broker),
		          "case %zu", i);
	}
}

static char *random_server(uint64_t *state)
{
	static const char *const pins[] = { PIN("a"), PIN("b"), "[" PIN("a") "," PIN("b") "]" };
	static const char *const effects[] = { "read", "write", "external" };
	static const char *const keys[][2] = {
		{ "rate: 1/s", "rate: 5/m" },
		{ "approve: yes", "approve: no" },
		{ "max_result: 1KiB", "max_result: 2MiB" },
		{ "redact: a", "redact: [b, c]" },
		{ "arguments: {minProperties: 1}", "arguments: {required: [a]}" },
		{ "idempotency: required", "idempotency: arguments" },
	};
	static const char *const others[] = { "", "methods: [prompts/get, roots/list],",
		                              "methods: roots/list, instructions: yes,",
		                              "redact: z," };
	struct buffer text = {};

	buffer_printf(&text, V1 "egress: {allow: [{name: t.example, broker: {mcp: {%s tools: [",
	              SAMPLE_PICK(state, others));
	for (const char *name = "abc"; *name; name++) {
		if (!sample_random(state, 4))
			continue;
		buffer_printf(&text, "{name: %c, pin: %s, ", *name, SAMPLE_PICK(state, pins));
		for (size_t i = 0; i < ARRAY_SIZE(keys); i++)
			if (sample_random(state, 2))
				buffer_printf(&text, "%s, ", SAMPLE_PICK(state, keys[i]));
		buffer_printf(&text, "effect: %s},", SAMPLE_PICK(state, effects));
	}
	buffer_printf(&text, "]}}}]}\n");
	return buffer_take(&text);
}

#define EXPECT_WITHIN(few, many, field)               \
	for (size_t k = 0; k < (few)->n_##field; k++) \
	cr_expect(words_have((many)->field, (many)->n_##field, (few)->field[k]))

static void expect_no_wider(const Terms__ToolServer *both, const Terms__ToolServer *side)
{
	EXPECT_WITHIN(both, side, methods);
	EXPECT_WITHIN(side, both, redact);
	cr_expect(both->instructions <= side->instructions);
	for (size_t i = 0; i < both->n_tools; i++) {
		const Terms__Tool *tool = both->tools[i], *own = tools_find(side, tool->name);
		bool keeps_rate;

		cr_assert(own && tool->n_pins);
		EXPECT_WITHIN(tool, own, pins);
		EXPECT_WITHIN(own, tool, schemas);
		EXPECT_WITHIN(own, tool, redact);
		cr_expect(tool->effect >= own->effect && tool->approve >= own->approve &&
		          tool->needs_key >= own->needs_key && tool->once >= own->once &&
		          tool->max_result <= own->max_result);
		keeps_rate = !own->n_rates;
		for (size_t j = 0; !keeps_rate && j < tool->n_rates; j++)
			keeps_rate = !terms_compare(tool->rates[j], own->rates[0]);
		cr_expect(keeps_rate);
	}
}

Test(tool_terms, an_intersection_grants_no_more_than_either_side)
{
	for (uint64_t seed = 1; seed <= 150; seed++) {
		uint64_t state = seed;
		_cleanup_free_ char *a = random_server(&state), *b = random_server(&state);
		_cleanup_policy_ struct policy *both = sample_under(a, b),
					       *mirrored = sample_under(b, a),
					       *same = sample_under(a, a);

		expect_no_wider(both->egress->broker->mcp,
		                both->bounding->asked->egress->broker->mcp);
		expect_no_wider(both->egress->broker->mcp,
		                both->bounding->bound->egress->broker->mcp);
		cr_assert_str_eq(both->digest_text, mirrored->digest_text, "seed %lu", seed);
		cr_assert_str_eq(same->digest_text, policy_asked(same)->digest_text, "seed %lu",
		                 seed);
	}
}
