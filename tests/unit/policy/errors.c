/* SPDX-License-Identifier: Apache-2.0 */
#include "base/text.h"
#include "policy-compiler/draft.h"
#include "tests/unit/policy/sample.h"

#define RULE(text) V1 "egress:\n  allow:\n    - " text "\n"
#define BROKER(env) "broker: {credential: {env: " env ", header: h, from_file: /s}}"

Test(policy_errors, name_the_place_and_the_cause)
{
	static const char *const cases[][3] = {
		{ "", "1:1", "empty" },
		{ "name: a\n", "1:1", "'version' is missing" },
		{ "novelty: 1\nversion: 2\n", "2:10", "unknown version '2'" },
		{ "- a\n", "1:1", "not a list" },
		{ V1 "egress:\n\tallow: []\n", "3:1", "a tab" },
		{ V1 "egress:\n  allow:\n    - name: a.example\n\t  ports: [1]\n", "5:1", "a tab" },
		{ V1 "trust: agent\ntrust: internal\n", "3:1",
		  "repeated key 'trust', first on line 2" },
		{ V1 "egres: {}\n", "2:1", "did you mean 'egress'?" },
		{ V1 "colour: red\n", "2:1", "it takes: version, name" },
		{ V1 "trust: agnet\n", "2:8", "did you mean 'agent'?" },
		{ V1 "trust:\n", "2:7", "a value is missing" },
		{ V1 "name: \"a\\0b\"\n", "2:7", "NUL" },
		{ V1 "name: caf\xe9 x\n", "2:", "not UTF-8" },
		{ V1 "name: a\x1b[2J\n", "2:8", "control character" },
		{ V1 "# hidden\xe2\x80\xa8trust: internal\n", "2:9", "invisible" },
		{ V1 "name: 'open\n", "3:1", "from line 2; close the quote" },
		{ V1 "---\n" V1, "3:1", "second YAML document" },
		{ V1 "name: !!binary YQ==\n", "2:7", "tag" },
		{ "%TAG !a! b\n---\n" V1, "1:1", "%TAG" },
		{ V1 "env: &a {pass: *a}\n", "2:16", "no complete '&a'" },
		{ "```yaml\n" V1 "```\n", "1:1", "code fence" },
		{ "version:\xc2\xa0 1\n", "1:9", "no-break space" },
		{ "{\n  // why\n  \"version\": 1}", "2:3", "starts with '#'" },
		{ V1 "name: \"\\ud83d\\ude00\"\n", "2:10", "surrogate pair" },
		{ V1 "<<: a\n", "2:5", "merges mappings" },
		{ RULE("name: *.example.com"), "4:13", "wildcards" },
		{ RULE("name: '*.example.com'"), "4:13", "wildcards" },
		{ RULE("name: .example.com"), "4:13", "suffixes" },
		{ RULE("name: https://me:pw@a.example:8/v1"), "4:13",
		  "only the host, 'a.example'" },
		{ RULE("name: a.example:8443"), "4:13", "ports: [8443]" },
		{ RULE("name: 192.0.2.1"), "4:13", "IP address" },
		{ RULE("name: 2001:db8::1"), "4:13", "IP address" },
		{ RULE("name: b\xc3\xbc"
		       "cher.example"),
		  "4:13", "punycode" },
		{ RULE("name: a..example"), "4:13", "empty label" },
		{ RULE("name: a.example, b.example"), "4:13", "one name" },
		{ RULE("name: localhost"), "4:13", "needs no rule" },
		{ RULE("a.example"), "4:7", "'- name: a.example'" },
		{ RULE("{name: a, proxy: true}"), "4:7", "a proxy needs its port" },
		{ RULE("{name: a, ports: 1, proxy: true, tls: true}"), "4:7", "remove 'tls'" },
		{ V1 "ingress: {publish: [1-2]}\n", "2:21", "not one port" },
		{ V1 "ingress: {publish: {host_port: 1}}\n", "2:20", "needs 'port'" },
		{ V1 "ingress: {publish: {port: 1, address: localhost}}\n", "2:39", "127.0.0.1" },
		{ V1 "ingress: {publish: {port: 1, address: 169.254.64.1}}\n", "2:39",
		  "own range" },
		{ V1 "ingress: {publish: [1, {port: 2, host_port: 1}]}\n", "2:24",
		  "leads to port 1" },
		{ RULE("ports: [22]"), "4:7", "'name', 'cidr' or both" },
		{ RULE("cidr: 10.0.0.1/8"), "4:13", "10.0.0.0/8 for the network, or 10.0.0.1/32" },
		{ RULE("cidr: 10.0.0.0/33"), "4:13", "0 to 32" },
		{ RULE("cidr: 010.0.0.0/8"), "4:13", "leading zeros" },
		{ RULE("cidr: a.example"), "4:13", "'name: a.example'" },
		{ RULE("cidr: 127.0.0.0/8"), "4:13", "no rule can allow" },
		{ RULE("cidr: 224.0.0.0/3"), "4:13", "no rule can allow" },
		{ RULE("cidr: fe80::/10"), "4:13", "no rule can allow" },
		{ RULE("cidr: 169.254.0.0/16"), "4:13", "single address" },
		{ RULE("{name: a.example, cidr: 169.254.169.254}"), "4:31", "without a name" },
		{ RULE("{cidr: 10.0.0.0/8, ports: []}"), "4:33", "empty" },
		{ RULE("{cidr: 10.0.0.0/8, ports: [0]}"), "4:34", "not a port" },
		{ RULE("{cidr: 10.0.0.0/8, ports: [65536]}"), "4:34", "not a port" },
		{ RULE("{cidr: 10.0.0.0/8, ports: [9-8]}"), "4:34", "write 8-9" },
		{ RULE("{cidr: 10.0.0.0/8, tls: true}"), "4:31", "add 'name'" },
		{ RULE("{name: a.example, protocol: udp}"), "4:35", "tls: false" },
		{ RULE("{name: a.example, broker: {credential: {}}}"), "4:46", "needs 'env'" },
		{ RULE("{name: a, " BROKER("A") "}\n    - {name: a, " BROKER("B") "}"), "5:7",
		  "another broker at p.yaml:4" },
		{ RULE("name: a.example\n  ignore: [A.example.]"), "4:7", "ignored at p.yaml:5" },
		{ V1 "files: {deny: ['*.pem']}\n", "2:16", "globs" },
		{ V1 "files: {deny: [$HOME/.ssh]}\n", "2:16", "only '~/'" },
		{ V1 "files: {deny: [~root/.ssh]}\n", "2:16", "only '~/'" },
		{ V1 "files: {deny: [a/../../b]}\n", "2:16", "out of the workspace" },
		{ V1 "files: {toolchains: [tools]}\n", "2:22", "folder of the host" },
		{ V1 "files: {on_violation: audit}\n", "2:23", "it takes: kill, deny" },
		{ V1 "exec: {allow: []}\n", "2:15", "would let nothing run" },
		{ V1 "exec: {deny: [nc]}\n", "2:15", "/usr/bin/nc" },
		{ V1 "kernel: {modules: allow}\n", "2:19", "it takes: deny" },
		{ V1 "limits: {memory: 512}\n", "2:18", "counts bytes" },
		{ V1 "limits: {memory: 99999999999T}\n", "2:18", "not a size" },
		{ V1 "limits: {time: 60}\n", "2:16", "give a unit" },
		{ V1 "limits: {time: 0s}\n", "2:16", "out of range" },
		{ V1 "limits: {cpus: '0,5'}\n", "2:16", "CPUs" },
		{ V1 "limits: {pids: -1}\n", "2:16", "whole number" },
		{ V1 "env: {pass: [AWS_*]}\n", "2:14", "wildcards" },
		{ V1 "env: {pass: [A=secret]}\n", "2:14", "'A=...'" },
		{ V1 "env: {pass: [A], set: {A: b}}\n", "2:24", "also given" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		char place[32];

		snprintf(place, sizeof(place), "p.yaml:%s", cases[i][1]);
		sample_expect_error(FILES("p.yaml", cases[i][0]), place, cases[i][2]);
	}
}

Test(policy_errors, ranges_that_merely_span_special_ones_are_fine)
{
	_cleanup_policy_ struct policy *policy = sample_compile(
		ALLOW("cidr: 0.0.0.0/0, cidr: 0.0.0.0/1, cidr: 192.0.0.0/2, cidr: '::/0',"
	              "cidr: '::/8', cidr: '8000::/1', cidr: '2002::/16', cidr: 169.254.169.254"));

	cr_assert_eq(policy->egress_count, 8);
}

Test(policy_limits, deep_nesting_is_refused_where_it_passes_the_limit)
{
	_cleanup_buffer_ struct buffer text = {};

	memset(buffer_extend(&text, 1 << 20), '[', 1 << 20);
	sample_expect_error(FILES("p.yaml", text.data), "p.yaml:1:33:", "the limit is 32");
}

Test(policy_limits, alias_bombs_are_refused)
{
	_cleanup_buffer_ struct buffer nested = {}, wide = {};

	buffer_printf(&nested, "a0: &a0 [[], []]\n");
	for (int i = 1; i < 80; i++)
		buffer_printf(&nested, "a%d: &a%d [*a%d, *a%d]\n", i, i, i - 1, i - 1);
	sample_expect_error(FILES("p.yaml", nested.data), "p.yaml:", "each alias expanded");

	buffer_printf(&wide, "- &a %060000d\n", 0);
	for (int i = 0; i < 1000; i++)
		buffer_printf(&wide, "- *a\n");
	sample_expect_error(FILES("p.yaml", wide.data), "p.yaml:", "each alias expanded");
}

Test(policy_limits, port_blocks_are_bounded)
{
	_cleanup_buffer_ struct buffer text = {};

	buffer_printf(&text, V1 "egress:\n allow:\n");
	for (unsigned int i = 0; i <= POLICY_PORT_BLOCKS_MAX / 30; i++)
		buffer_printf(&text, " - {name: h%u, ports: 1-65534}\n", i);
	sample_expect_error(FILES("p.yaml", text.data), "p.yaml:", "port blocks");
}

Test(policy_errors, a_damaged_policy_compiles_or_names_a_place)
{
	static const char original[] =
		V1 "egress:\n  allow:\n    - &r {name: a.example, ports: [1-9, '443'], " BROKER(
			"A") "}\n"
			     "    - {<<: *r, cidr: '2001:db8::/32'}\n  ignore: [b.example]\n"
			     "files: {deny: [~/.ssh, {path: a/../b, on_violation: kill}]}\n"
			     "limits: {cpus: 1.5, memory: 4G, time: 1h30m}\nenv: {set: {A: b}}\n";
	static const char damage[] = "\t\n\r :-,[]{}&*!|>'\"%#~./09az\xff";
	uint64_t seed = 1;
	int accepted = 0;

	for (int round = 0; round < 2000; round++) {
		_cleanup_policy_ struct policy *policy = NULL;
		char text[sizeof(original)];
		struct error err = {};

		memcpy(text, original, sizeof(text));
		for (int i = round % 3; i >= 0; i--)
			text[sample_random(&seed, sizeof(text) - 1)] = SAMPLE_PICK(&seed, damage);
		policy = sample_try(FILES("p.yaml", text), &err);
		accepted += policy != NULL;
		if (!policy && (!text_starts_with(err.message, "p.yaml:") || err.message[7] == '0'))
			cr_assert_fail("'%s' for:\n%s", err.message, text);
	}
	cr_assert(accepted > 0 && accepted < 2000);
}
