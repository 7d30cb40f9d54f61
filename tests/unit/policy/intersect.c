/* SPDX-License-Identifier: Apache-2.0 */
/* Each key of a policy under a bound. An expected result is a policy with the same digest. */
#include "policy-compiler/intersect.h"

#include "base/alloc.h"
#include "policy-compiler/draft.h"
#include "policy-compiler/image.h"
#include "schemas/address_text.h"
#include "tests/unit/policy/sample.h"

#define SNP(terms) V1 "confidential: {platform: snp, " terms "}"

#define ANY_NAME V1 "permit: {any_public_name: true}\n"
#define BROKER(file, requests)                                                              \
	ALLOW("{name: m.example, broker: {credential: {env: K, header: k, from_file: " file \
	      "}" requests "}}")

static int try_under(const char *asked, const char *bound, struct policy **out, struct error *err)
{
	*out = sample_compile(asked);
	return policy_intersect(out, sample_compile_files(FILES("ceiling.yaml", bound)),
	                        "the ceiling", err);
}

static struct policy *under(const char *asked, const char *bound)
{
	struct policy *policy;
	struct error err;

	cr_assert_eq(try_under(asked, bound, &policy, &err), 0, "%s", err.message);
	return policy;
}

Test(policy_intersect, every_key)
{
	static const struct {
		const char *asked, *bound, *result, *cut;
	} cases[] = {
		{ ALLOW("{name: a.example}"), V1, V1,
		  "{name: a.example, ports: [443]} (p.yaml:2) is left out" },
		{ ALLOW("{name: a.example}"), ANY_NAME, ALLOW("{name: a.example}"), NULL },
		{ ALLOW("{name: a.example, ports: [22, 443], tls: false}"), ANY_NAME,
		  ALLOW("{name: a.example}"), "is narrowed to {name: a.example, ports: [443]}" },
		{ ALLOW("{name: db.prod.svc}"), ANY_NAME, V1, "db.prod.svc" },
		{ ALLOW("{name: a.example, cidr: 10.0.0.0/8}"), ANY_NAME, V1, "10.0.0.0/8" },
		{ ALLOW("{name: a.example, cidr: 10.0.0.0/8}"),
		  ANY_NAME "egress: {allow: {cidr: 10.1.0.0/16}}",
		  ALLOW("{name: a.example, cidr: 10.1.0.0/16}"), "narrowed" },
		{ ALLOW("{name: a.example}"), ALLOW("{cidr: 0.0.0.0/0}"), V1, "left out" },
		{ ALLOW("{name: a.example}"), ANY_NAME "egress: {ignore: a.example}",
		  V1 "egress: {ignore: a.example}", "left out" },
		{ ALLOW("{cidr: 169.254.169.254}"), ALLOW("{cidr: 0.0.0.0/0}"), V1, "left out" },
		{ ALLOW("{cidr: 169.254.169.254}"), ALLOW("{cidr: 169.254.169.254}"),
		  ALLOW("{cidr: 169.254.169.254}"), NULL },
		{ ALLOW("{cidr: 10.0.0.0/8}"),
		  ALLOW("{cidr: 10.0.0.0/24, ports: 3128, proxy: true}"),
		  ALLOW("{cidr: 10.0.0.0/24, ports: 3128, proxy: true}"), "proxy: true" },
		{ ALLOW("{name: p.example, ports: 3128, proxy: true}, {name: a.example}"),
		  ANY_NAME "egress: {allow: {name: p.example, ports: 3128, proxy: true}}",
		  ALLOW("{name: p.example, ports: 3128, proxy: true}, {name: a.example}"), NULL },
		{ V1 "egress: {on_violation: audit}", ANY_NAME, V1, "audit becomes kill" },
		{ V1 "egress: {on_violation: audit}", V1 "egress: {on_violation: deny}",
		  V1 "egress: {on_violation: deny}", "audit becomes deny" },
		{ V1 "egress: {on_violation: audit}", V1 "egress: {on_violation: audit}",
		  V1 "egress: {on_violation: audit}", NULL },
		{ ALLOW("{name: a.example}, {cidr: 192.0.2.0/24}, {cidr: 8.0.0.0/6}"),
		  V1 "egress: {on_violation: audit}",
		  ALLOW("{name: a.example}, {cidr: 192.0.2.0/24}"), "8.0.0.0/6" },
		{ BROKER("/a", ""), BROKER("/a", ", requests: [GET /x]"),
		  BROKER("/a", ", requests: [GET /x]"), "narrowed" },
		{ BROKER("/a", ", requests: [GET /x, GET /y]"),
		  BROKER("/a", ", requests: [GET /y, GET /z]"),
		  BROKER("/a", ", requests: [GET /y]"), "narrowed" },
		{ BROKER("/a", ", requests: [GET /x]"), BROKER("/a", ", requests: [GET /y]"), V1,
		  "left out" },
		{ BROKER("/etc/shadow", ""), BROKER("/a", ""), V1, "left out" },
		{ BROKER("/a", ""), ANY_NAME, V1, "left out" },
		{ ALLOW("{name: m.example}"), BROKER("/a", "") "permit: {any_public_name: true}",
		  V1, "left out" },
		{ ALLOW("{name: a.example, stays_open: true}"), ANY_NAME,
		  ALLOW("{name: a.example}"), "is narrowed to {name: a.example, ports: [443]}" },
		{ ALLOW("{name: a.example, stays_open: true}, {name: b.example}"),
		  ALLOW("{name: a.example, stays_open: true}, {name: b.example, stays_open: true}"),
		  ALLOW("{name: a.example, stays_open: true}, {name: b.example}"), NULL },
		{ ALLOW("{name: a.example, upload: {limit: 2MiB, response: alert}}"),
		  ALLOW("{name: a.example, upload: {limit: 1MiB, response: narrow}}"),
		  ALLOW("{name: a.example, upload: {limit: 1MiB, response: narrow}}"),
		  "is held to upload: 1MiB to a.example, then narrow" },
		{ ALLOW("{name: a.example, upload: 1KiB}"),
		  ALLOW("{name: a.example, upload: 1MiB}, {name: b.example, upload: 1}"),
		  ALLOW("{name: a.example, upload: 1KiB}"), NULL },
		{ V1 "ingress: {publish: 3000}", V1, V1, "port: 3000" },
		{ V1 "ingress: {publish: [80, 3000]}",
		  V1 "permit: {publish: {host_ports: 1024-9000}}", V1 "ingress: {publish: 3000}",
		  "port: 80" },
		{ V1 "ingress: {publish: {port: 3000, address: 0.0.0.0}}",
		  V1 "ingress: {publish: 3000}", V1 "ingress: {publish: 3000}",
		  "only on the bound's address" },
		{ V1 "ingress: {publish: 3000}",
		  V1 "permit: {publish: {host_ports: 3000, address: 0.0.0.0}}",
		  V1 "ingress: {publish: 3000}", NULL },
		{ V1 "files: {deny: [.env, ~/.ssh/id], read_only: a}",
		  V1 "files: {deny: ~/.ssh, read_only: b}",
		  V1 "files: {deny: [.env, ~/.ssh], read_only: [a, b]}", NULL },
		{ V1 "files: {deny: {path: /a, on_violation: deny}, on_violation: deny}",
		  V1 "files: {deny: /a/b}", V1 "files: {deny: [/a, /a/b]}", "deny becomes kill" },
		{ V1 "files: {deny: {path: /a, on_violation: deny}}", V1 "files: {deny: /a/b}",
		  V1 "files: {deny: [/a, /a/b]}", NULL },
		{ V1 "files: {deny: {path: .env, on_violation: kill}}", V1 "files: {deny: .env}",
		  V1 "files: {deny: {path: .env, on_violation: kill}}", NULL },
		{ V1 "files: {deny: a}", V1 "files: {deny: {path: a/b, on_violation: kill}}",
		  V1
		  "files: {deny: [{path: a, on_violation: kill}, {path: a/b, on_violation: kill}]}",
		  NULL },
		{ V1 "files: {toolchains: ~/.nvm}", V1, V1 "files: {toolchains: ~/.nvm}", NULL },
		{ V1 "files: {toolchains: [~/.nvm, /srv, /x/y]}",
		  V1 "files: {toolchains: [/srv/go, /x, /z]}",
		  V1 "files: {toolchains: [/srv/go, /x/y]}", "files.toolchains: /srv" },
		{ V1 "exec: {deny: /bin/nc}", V1 "exec: {allow: /usr, deny: /bin/ssh}",
		  V1 "exec: {allow: /usr, deny: [/bin/nc, /bin/ssh]}", NULL },
		{ V1 "exec: {allow: [/usr/bin/git, /usrx, ./run]}", V1 "exec: {allow: [/usr, ./]}",
		  V1 "exec: {allow: [/usr/bin/git, ./run]}", "/usrx" },
		{ V1 "exec: {on_violation: deny}", V1, V1, "exec.on_violation" },
		{ V1 "kernel: {on_violation: deny}", V1, V1, "kernel.on_violation" },
		{ V1 "kernel: {socket_families: [unix, packet]}", V1,
		  V1 "kernel: {socket_families: unix}", "socket_families" },
		{ V1 "kernel: {privileged: true}", V1, V1, "kernel.privileged" },
		{ SNP(""), V1, SNP(""), NULL },
		{ V1, SNP(""), SNP(""), NULL },
		{ SNP("allow_debug: true, tcb: {snp: 1, tee: 5}"),
		  SNP("require_collateral: true, tcb: {microcode: 1, snp: 2, tee: 4}"),
		  SNP("require_collateral: true, tcb: {microcode: 1, snp: 2, tee: 5}"),
		  "confidential" },
		{ SNP("measurements: {host_data: [" HEX64("a") "," HEX64("b") "]}"),
		  SNP("measurements: {host_data: [" HEX64("b") "," HEX64("c") "]}"),
		  SNP("measurements: {host_data: " HEX64("b") "}"), "confidential" },
		{ SNP("gpu: {signers: [" HEX64("a") "," HEX64("b") "], models: [x, y]}"),
		  SNP("gpu: {signers: " HEX64("a") ", count: 2, models: y, drivers: z}"),
		  SNP("gpu: {signers: " HEX64("a") ", count: 2, models: y, drivers: z}"),
		  "confidential" },
		{ V1 "gpu: {count: 1}", V1, V1, "gpu.count is lowered to 0" },
		{ V1 "gpu: {count: 8}", V1 "gpu: {count: 2}", V1 "gpu: {count: 2}", "gpu.count" },
		{ V1 "gpu: {count: 1}", V1 "gpu: {count: 2}", V1 "gpu: {count: 1}", NULL },
		{ V1, V1 "gpu: {count: 2}", V1, NULL },
		{ V1, V1 "kernel: {privileged: true}\nworkspace: {mode: live}\ntrust: internal", V1,
		  NULL },
		{ V1 "workspace: {mode: live}", V1, V1, "workspace.mode" },
		{ V1 "workspace: {mode: live}", V1 "workspace: {mode: live}",
		  V1 "workspace: {mode: live}", NULL },
		{ V1 "trust: internal\nrequire: landlock", V1 "trust: agent\nrequire: bpf-lsm",
		  V1 "trust: agent\nrequire: [landlock, bpf-lsm]", "trust becomes agent" },
		{ V1 "limits: {cpus: 8, memory: 1GiB, pids: 9}",
		  V1 "limits: {cpus: 2, memory: 2GiB, disk: 1GiB, time: 1h}",
		  V1 "limits: {cpus: 2, memory: 1GiB, pids: 9, disk: 1GiB, time: 1h}",
		  "limits.cpus" },
		{ V1 "env: {pass: [A, B], set: {C: c}}", V1, V1 "env: {pass: [A, B], set: {C: c}}",
		  NULL },
		{ V1 "env: {pass: [A, B], set: {C: c}}", V1 "env: {pass: [A, D]}",
		  V1 "env: {pass: A, set: {C: c}}", "env.pass: B" },
		{ V1 "env: {pass: [A, B]}", V1 "env: {set: {A: a, D: d}}",
		  V1 "env: {pass: B, set: {A: a}}", "env: A" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		_cleanup_policy_ struct policy *got = under(cases[i].asked, cases[i].bound);
		_cleanup_policy_ struct policy *expected = sample_compile(cases[i].result);
		const char *cut = got->bounding->cut_count ? got->bounding->cuts[0] : NULL;

		cr_expect_str_eq(got->digest_text, expected->digest_text, "case %zu:\n%s", i,
		                 cases[i].asked);
		cr_expect(cases[i].cut ? cut && strstr(cut, cases[i].cut) : !cut, "case %zu: %s", i,
		          cut ?: "no cut");
	}
}

Test(policy_intersect, no_common_program_is_a_refusal)
{
	struct policy *policy;
	struct error err;

	cr_assert_eq(try_under(V1 "exec: {allow: /opt}", V1 "exec: {allow: /usr}", &policy, &err),
	             -EINVAL);
	cr_assert_null(policy);
	cr_assert_not_null(strstr(err.message, "p.yaml:2:15: the ceiling allows none"), "%s",
	                   err.message);
}

static bool image_reaches_host(const char *asked, const char *bound)
{
	_cleanup_policy_ struct policy *policy = under(asked, bound);
	_cleanup_(policy_image_free) struct policy_image image;

	policy_image_build(policy, &image);
	cr_assert_eq(image.targets.count, 1);
	return image.targets.values->flags & TARGET_EXACT;
}

Test(policy_intersect, one_address_out_of_a_range_is_not_the_hosts)
{
	cr_assert_not(image_reaches_host(ALLOW("{cidr: 10.0.0.1}"), ALLOW("{cidr: 10.0.0.0/8}")));
	cr_assert_not(image_reaches_host(ALLOW("{cidr: 10.0.0.0/8}"), ALLOW("{cidr: 10.0.0.1}")));
	cr_assert(image_reaches_host(ALLOW("{cidr: 10.0.0.1}"),
	                             ALLOW("{cidr: 10.0.0.0/8}, {cidr: 10.0.0.1}")));
}

Test(policy_intersect, permit_has_one_digest_and_gives_nothing)
{
	_cleanup_policy_ struct policy *none = sample_compile(V1 "permit: {any_public_name: no}");
	_cleanup_policy_ struct policy *empty = sample_compile(V1);
	_cleanup_policy_ struct policy *one =
		sample_compile(V1 "permit: {any_public_name: [{ports: [80, 443]}, {tls: false}], "
	                          "publish: {host_ports: 1-9}}");
	_cleanup_policy_ struct policy *other =
		sample_compile(V1 "permit: {any_public_name: [{tls: false}, true, {ports: 80}], "
	                          "publish: {host_ports: [5-9, 1-4]}}");
	const struct flow_query query = { .resolved_from = "a.example",
		                          .server_name = "a.example",
		                          .port = 443 };

	cr_assert_str_eq(none->digest_text, empty->digest_text);
	cr_assert_str_eq(one->digest_text, other->digest_text);
	cr_assert_str_neq(one->digest_text, empty->digest_text);
	cr_assert_eq(policy_evaluate_flow(one, &query).action, ACTION_KILL);
}

Test(policy_intersect, advice_names_who_is_in_the_way)
{
	_cleanup_policy_ struct policy *policy = under(
		ALLOW("{name: a.example}") "files: {deny: [/a, /b]}", ANY_NAME "files: {deny: /b}");
	struct flow_query query = { .resolved_from = "b.example", .port = 443 };
	_cleanup_buffer_ struct buffer own = {}, operators = {};

	policy_advise_on_flow(policy, &query, &own);
	cr_assert_str_eq(own.data, "add under egress.allow:  - name: b.example");
	query.port = 22;
	policy_advise_on_flow(policy, &query, &operators);
	cr_assert_not_null(
		strstr(operators.data, "ask the operator, as the ceiling (ceiling.yaml)"), "%s",
		operators.data);
	cr_assert_null(policy_bound_at(policy, &policy->denied_files.rules[0].place));
	cr_assert_eq(policy_bound_at(policy, &policy->denied_files.rules[1].place),
	             policy->bounding);
}

/* The work is counted, not timed: a search that compared all pairs would be refused. */
static struct policy *many_ranges(size_t count, bool named)
{
	struct policy *policy = sample_compile(ALLOW("{cidr: 10.0.0.0/8, ports: 443}"));
	struct egress_rule *rules = arena_alloc(&policy->storage->arena, count * sizeof(*rules));

	for (size_t i = 0; i < count; i++) {
		char name[32];

		rules[i] = *policy->egress;
		snprintf(name, sizeof(name), "n%06zu.example", i);
		if (named) {
			rules[i].name = arena_string(&policy->storage->arena, name);
			continue;
		}
		rules[i].network.words[3] = htonl(0x0a000000 + 4 * i);
		rules[i].prefix_bits = ADDRESS_BITS - 2;
	}
	policy->egress = rules;
	policy->egress_count = count;
	return policy;
}

Test(policy_intersect, a_hundred_thousand_rules_on_each_side)
{
	_cleanup_policy_ struct policy *policy = many_ranges(100000, false);

	cr_assert_eq(policy_intersect(&policy, many_ranges(100000, false), "the ceiling", NULL), 0);
	cr_assert_eq(policy->egress_count, 100000);
}

Test(policy_intersect, a_product_of_two_lists_is_refused)
{
	struct policy *policy = many_ranges(400, true);
	struct error err;

	cr_assert_eq(policy_intersect(&policy, many_ranges(400, false), "the ceiling", &err),
	             -EINVAL);
	cr_assert_not_null(strstr(err.message, "overlap too many of the ceiling"), "%s",
	                   err.message);
}
