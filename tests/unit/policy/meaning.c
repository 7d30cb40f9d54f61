/* SPDX-License-Identifier: Apache-2.0 */
/* What a policy reads as, and that one meaning has one digest. */
#include <sys/socket.h>

#include "policy-compiler/draft.h"
#include "tests/unit/policy/sample.h"

#define CREDENTIAL "credential: {env: KEY, header: x-key, from_file: /s}"
#define BROKERED(broker) ALLOW("{name: a, broker: {" broker "}}")

static const char full[] =
	V1 "name: full\ntrust: agent\nrequire: [bpf-lsm]\n"
	   "egress:\n"
	   "  allow:\n"
	   "    - name: a.example\n"
	   "    - {name: b.example, cidr: 192.0.2.0/28, ports: [443, 8000-8100]}\n"
	   "    - {name: c.example, broker: {" CREDENTIAL ", requests: [POST /v1]}}\n"
	   "    - {cidr: 'fd00:db8::/32', protocol: udp}\n"
	   "  ignore: [d.example]\n"
	   "files: {deny: [~/.ssh, {path: .env, on_violation: kill}], read_only: [.git/hooks]}\n"
	   "exec: {deny: [/usr/bin/nc], on_violation: deny}\n"
	   "limits: {cpus: 1.5, memory: 4GiB, pids: 512, disk: 1.5T, time: 1h30m}\n"
	   "env: {pass: [TERM], set: {CI: 1}}\n";

Test(policy_meaning, values_arrive)
{
	_cleanup_policy_ struct policy *policy = sample_compile(full);
	_cleanup_buffer_ struct buffer text = {};

	cr_expect_str_eq(policy->name, "full");
	cr_expect(policy->trust == TRUST_AGENT && policy->requirements == REQUIRE_BPF_LSM);
	cr_assert_eq(policy->egress_count, 4);
	policy_describe_egress_rule(&policy->egress[0], &text);
	policy_describe_egress_rule(&policy->egress[2], &text);
	policy_describe_path_rule("files.deny", &policy->denied_files.rules[1], &text);
	cr_expect_str_eq(text.data,
	                 "{cidr: \"fd00:db8::/32\", protocol: udp} (p.yaml:10)"
	                 "{name: b.example, cidr: 192.0.2.0/28, ports: [443, 8000-8100]} (p.yaml:8)"
	                 "files.deny: ~/.ssh (p.yaml:12)");
	cr_expect(policy->egress[3].broker && !policy->egress[1].broker);
	cr_expect(policy->exec_action == ACTION_DENY && policy->modules_action == ACTION_KILL);
	cr_expect_eq(policy->settings.socket_families,
	             1 << AF_UNIX | 1 << AF_INET | 1 << AF_INET6 | 1 << AF_NETLINK);
	cr_expect(policy->limits.millicpus == 1500 && policy->limits.pids == 512);
	cr_expect_eq(policy->limits.memory_bytes, UINT64_C(4) << 30);
	cr_expect_eq(policy->limits.disk_bytes, UINT64_C(3) << 39);
	cr_expect(policy->limits.time_ms == 5400000 && policy->limits.time_place.line == 14);
	cr_assert_eq(policy->environment_count, 2);
	cr_expect_str_eq(policy->environment[0].value, "1");
	cr_expect_null(policy->environment[1].value);
}

/* Logs hold digests, so a change here is a change of format. */
Test(policy_meaning, the_digest_is_stable)
{
	_cleanup_policy_ struct policy *policy = sample_compile(full);
	struct policy unbrokered = *policy;

	cr_expect_str_eq(policy->digest_text,
	                 "sha256:5788c9bf8dae22811667d2428a228810798deef665a89d023ee8b438443f8d7e");
	unbrokered.egress_count--;
	policy_set_digest(&unbrokered);
	cr_expect_str_eq(unbrokered.digest_text,
	                 "sha256:c0be7fb2f3042757e8f12a94228193ae55dec3636de6c2916d1f36405a721088");
}

/* Spellings in a row mean the same, and no two rows do. */
static const char *const spellings[][7] = {
	{ V1, "\xef\xbb\xbf# note\r\n\r\n\t\r\nversion: '1'\r\nname: label\r\n",
	  "---\n{\"version\": 1}\n---\n", V1 "egress:\nfiles:\nenv: {pass: []}\n",
	  V1 "egress: {allow: [], on_violation: KILL}\nworkspace: {mode: staged}\n",
	  V1 "kernel: {modules: deny, on_violation: kill, socket_families: [netlink, inet6, inet, "
	     "unix]}" },
	{ ALLOW("name: a.example"), ALLOW("name: A.Example."), ALLOW("name: ' a.example '"),
	  ALLOW("{name: a.example, ports: ['443'], tls: yes, protocol: TCP}"),
	  ALLOW("&r {name: a.example, ports: 443}, *r") },
	{ ALLOW("{name: a.example, tls: false}") },
	{ ALLOW("{name: a.example, tls: false, protocol: udp}") },
	{ ALLOW("{name: a.example, cidr: 10.0.0.0/8}") },
	{ ALLOW("name: a.example, cidr: 10.0.0.0/8"), ALLOW("cidr: 10.0.0.0/8, name: a.example") },
	{ ALLOW("{name: a, ports: [80, 81, 82]}"), ALLOW("{name: a, ports: [80-82, 80.0]}"),
	  ALLOW("{name: a, ports: [82, 80]}, {name: a, ports: [81 - 82]}"),
	  ALLOW("&r {name: a, ports: [80]}, {<<: *r, ports: [81-82]}") },
	{ ALLOW("{name: a, ports: [80, 82]}") },
	{ ALLOW("cidr: 192.0.2.1"), ALLOW("cidr: 192.0.2.1/32"), ALLOW("cidr: '::FFFF:c000:201'"),
	  ALLOW("{cidr: 192.0.2.1, ports: [1-999, 1000-65535], tls: false}") },
	{ ALLOW("cidr: '2001:db8::/32'"), ALLOW("cidr: '2001:0DB8:0::0/32'") },
	{ ALLOW("cidr: '2001:db8::/33'") },
	{ BROKERED(CREDENTIAL) },
	{ BROKERED(CREDENTIAL ", ca_file: /ca") },
	{ BROKERED("credential: {env: KEY, header: x-key, from_file: /t}") },
	{ BROKERED(CREDENTIAL ", requests: [GET /a, POST /b]"),
	  BROKERED(CREDENTIAL ", requests: [post  /b, GET /a, GET /a]") },
	{ V1 "egress: {ignore: [a, b]}", V1 "egress: {ignore: [B., a, b]}" },
	{ V1 "egress: {on_violation: deny}" },
	{ V1 "egress: {on_violation: audit}" },
	{ V1 "files: {deny: [a]}", V1 "files: {deny: [./a/, b/../a]}",
	  V1 "files: {deny: [{path: a, on_violation: deny}]}" },
	{ V1 "files: {deny: [{path: a, on_violation: kill}]}",
	  V1 "files: {deny: [a, {path: a, on_violation: kill}]}" },
	{ V1 "files: {deny: [/a]}", V1 "files: {deny: [//a/.], on_violation: kill}" },
	{ V1 "files: {deny: [{path: /a, on_violation: deny}]}" },
	{ V1 "files: {deny: [~]}", V1 "files: {deny: ['~//']}" },
	{ V1 "files: {deny: [./~]}" },
	{ V1 "files: {read_only: [/a]}" },
	{ V1 "files: {toolchains: [/a]}" },
	{ V1 "files: {on_violation: deny}" },
	{ V1 "exec: {deny: [/a]}" },
	{ V1 "exec: {allow: [/a]}", V1 "exec: {allow: [/a/, //a]}" },
	{ V1 "exec: {on_violation: deny}" },
	{ V1 "kernel: {on_violation: deny}" },
	{ V1 "kernel: {socket_families: []}" },
	{ V1 "kernel: {privileged: true}", V1 "kernel: {privileged: TRUE}" },
	{ V1 "gpu: {count: 1}", V1 "gpu:\n  count: \"1.0\"" },
	{ V1 "gpu: {count: 2}" },
	{ V1 "confidential: {platform: snp}",
	  V1 "confidential: {platform: SNP, allow_debug: false}" },
	{ V1 "confidential: {platform: tdx}" },
	{ V1 "confidential: {platform: snp, tcb: {snp: 1, tee: 2}}",
	  V1 "confidential: {tcb: {tee: 2, snp: 1}, platform: snp}" },
	{ V1 "workspace: {mode: live}" },
	{ V1 "trust: agent" },
	{ V1 "require: landlock" },
	{ V1 "limits: {memory: 4G}", V1 "limits: {memory: 4GiB}", V1 "limits: {memory: 4Gi}",
	  V1 "limits: {memory: 4096 mb}", V1 "limits: {memory: 4294967296}" },
	{ V1 "limits: {disk: 4G}" },
	{ V1 "limits: {pids: 500}", V1 "name:\nlimits: {pids: 500.0} #\xc2\xa0" },
	{ V1 "limits: {cpus: 0.5}", V1 "limits: {cpus: 500m}" },
	{ V1 "limits: {time: 90m}", V1 "limits: {time: 1.5h}", V1 "limits: {time: 1h 30min}" },
	{ V1 "env: {pass: [A, B]}", V1 "env: {pass: [B, A, B]}" },
	{ V1 "env: {pass: [A], set: {B: ''}}" },
	{ V1 "env: {set: {A: B}}" },
};

Test(policy_meaning, one_meaning_has_one_digest)
{
	char digests[ARRAY_SIZE(spellings)][sizeof(((struct policy *)NULL)->digest_text)];

	for (size_t row = 0; row < ARRAY_SIZE(spellings); row++) {
		for (size_t i = 0; spellings[row][i]; i++) {
			_cleanup_policy_ struct policy *policy = sample_compile(spellings[row][i]);

			if (!i)
				memcpy(digests[row], policy->digest_text, sizeof(digests[row]));
			cr_expect_str_eq(policy->digest_text, digests[row], "%s",
			                 spellings[row][i]);
		}
		for (size_t other = 0; other < row; other++)
			cr_expect_str_neq(digests[row], digests[other], "%s and %s",
			                  spellings[row][0], spellings[other][0]);
	}
}

Test(policy_meaning, paths_expand)
{
	static const char *const cases[][2] = {
		{ "~", "/home/u" }, { "~/.ssh", "/home/u/.ssh" }, { ".", "/w" },
		{ "./~", "/w/~" },  { "/etc", "/etc" },           { "../../a", "/a" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		_cleanup_free_ char *path = policy_expand_path(cases[i][0], "/home/u/", "/w");

		cr_expect_str_eq(path, cases[i][1]);
	}
}

Test(policy_meaning, a_workspace_file_kills_only_when_its_rule_asks)
{
	_cleanup_policy_ struct policy *policy = sample_compile(full);
	const struct path_rule *env = &policy->denied_files.rules[0], *ssh = env + 1;

	cr_expect_eq(policy_file_action(policy, env, true), ACTION_KILL);
	cr_expect_eq(policy_file_action(policy, ssh, true), ACTION_DENY);
	cr_expect_eq(policy_file_action(policy, ssh, false), ACTION_KILL);
}
