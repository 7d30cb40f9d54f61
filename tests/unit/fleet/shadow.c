/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/sandbox/shadow.h"

#include <criterion/criterion.h>

#include "base/alloc.h"
#include "policy-compiler/change.h"
#include "tests/unit/policy/sample.h"

static struct policy *compile(const char *text)
{
	_cleanup_free_ char *whole = xasprintf(V1 "%s", text);

	return sample_compile(whole);
}

/* 0 if the two agree. */
static Corpoclaw__Verdict verdict_on(const char *enforced, const char *candidate,
                                     const char *program)
{
	_cleanup_(policy_freep) struct policy *old = compile(enforced), *new = compile(candidate);
	const struct shadow_trial trial = { old, new, &(struct lookups){}, "/home/a", "/w", NULL };
	_cleanup_(decision_free) struct decision decision = {};
	Corpoclaw__Event event = CORPOCLAW__EVENT__INIT;
	Corpoclaw__Exec exec = CORPOCLAW__EXEC__INIT;

	exec.path = message_bytes(program);
	event.type_case = CORPOCLAW__EVENT__TYPE_EXEC;
	event.exec = &exec;
	return shadow_judge(&trial, &event, &decision) ? decision.message.verdict : 0;
}

Test(shadow, a_program_is_judged_by_its_path)
{
	const char *denying = "exec: {deny: [/usr/bin/nc, ~/bin], on_violation: deny}",
		   *listing = "exec: {allow: [/usr/bin]}";

	cr_expect_eq(verdict_on("", denying, "/bin/nc"), CORPOCLAW__VERDICT__VERDICT_DENY);
	cr_expect_eq(verdict_on("", denying, "/home/a/bin/x"), CORPOCLAW__VERDICT__VERDICT_DENY);
	cr_expect_eq(verdict_on(denying, "", "/bin/nc"), CORPOCLAW__VERDICT__VERDICT_ALLOW);
	cr_expect_eq(verdict_on("", listing, "/w/tool"), CORPOCLAW__VERDICT__VERDICT_KILL);
	cr_expect_eq(verdict_on("", denying, "/bin/ncat"), 0);
	cr_expect_eq(verdict_on("", listing, "/bin/sh"), 0);
	cr_expect_eq(verdict_on("", listing, "./tool"), 0);
}

#define OLD_FIXED                                                                        \
	"files: {deny: [.env]}\nexec: {allow: [/usr]}\nenv: {pass: [A]}\ntrust: agent\n" \
	"kernel: {socket_families: [unix]}\n"
#define NEW_EGRESS "egress: {allow: [{name: a.example.com}], on_violation: deny}\n"

Test(shadow, a_mixed_policy_has_the_digest_of_what_is_enforced)
{
	_cleanup_(policy_freep) struct policy *old = compile(OLD_FIXED "limits: {pids: 9}"),
					      *new = compile(NEW_EGRESS "limits: {time: 1h}"),
					      *mix = compile(OLD_FIXED NEW_EGRESS
	                                                     "limits: {pids: 9, time: 1h}");

	policy_keep_fixed(new, old);
	cr_assert_str_eq(new->digest_text, mix->digest_text);
}
