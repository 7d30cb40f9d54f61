/* SPDX-License-Identifier: Apache-2.0 */
/* What a supervisor takes from a broker that may be in its workload's hands. */
#include "base/alloc.h"
#include "tests/fuzz/secret_invariants.h"
#include "tests/unit/policy/sample.h"

#define REPORT(KIND, member, value)                              \
	({                                                       \
		Broker__Report report_ = BROKER__REPORT__INIT;   \
		report_.type_case = BROKER__REPORT__TYPE_##KIND; \
		report_.member = (value);                        \
		(Broker__Report *)message_copy(&report_.base);   \
	})

static bool is_taken(Broker__Report *report)
{
	bool taken = broker_report_tame(report);

	message_free(report);
	return taken;
}

Test(broker_reports, claim_nothing_that_is_the_supervisors)
{
	Corpoclaw__BrokeredRequest request = CORPOCLAW__BROKERED_REQUEST__INIT;
	Corpoclaw__CredentialUse use = CORPOCLAW__CREDENTIAL_USE__INIT;
	Corpoclaw__Decision decision = CORPOCLAW__DECISION__INIT;
	Broker__Question question = BROKER__QUESTION__INIT;

	cr_expect_not(is_taken(REPORT(REQUEST, request, &request)));
	use.decision = request.decision = &decision;
	decision.verdict = CORPOCLAW__VERDICT__VERDICT_KILL;
	cr_expect_not(is_taken(REPORT(REQUEST, request, &request)));
	decision.verdict = CORPOCLAW__VERDICT__VERDICT_ALLOW;
	cr_expect(is_taken(REPORT(REQUEST, request, &request)));

	use.action = "revoke";
	cr_expect_not(is_taken(REPORT(CREDENTIAL, credential, &use)));
	use.action = "sign";
	cr_expect(is_taken(REPORT(CREDENTIAL, credential, &use)));
	use.actor = "root";
	cr_expect_not(is_taken(REPORT(CREDENTIAL, credential, &use)));

	cr_expect_not(is_taken(REPORT(CUSTODY, custody, &use)));
	use = (Corpoclaw__CredentialUse)CORPOCLAW__CREDENTIAL_USE__INIT;
	use.action = "revoke";
	use.kind = "token";
	cr_expect_not(is_taken(REPORT(CUSTODY, custody, &use)));
	use.kind = "secret";
	cr_expect(is_taken(REPORT(CUSTODY, custody, &use)));

	question.kind = "detection";
	cr_expect_not(is_taken(REPORT(QUESTION, question, &question)));
	question.kind = "push";
	cr_expect(is_taken(REPORT(QUESTION, question, &question)));
	question.detail = (ProtobufCBinaryData){ 3, (uint8_t *)"a\0b" };
	cr_expect_not(is_taken(REPORT(QUESTION, question, &question)));
}

Test(broker_reports, are_bounded_and_stay_text_whatever_is_done_to_them)
{
	Corpoclaw__BrokeredRequest request = CORPOCLAW__BROKERED_REQUEST__INIT;
	_cleanup_free_ char *long_path = xasprintf("/%0*d", 2 * (int)BROKER_FIELD_MAX, 0);
	Corpoclaw__Decision decision = CORPOCLAW__DECISION__INIT;
	_cleanup_message_ Broker__Report *report = NULL;
	_cleanup_buffer_ struct buffer packed = {};
	unsigned int taken = 0;
	uint64_t seed = 1;

	decision.verdict = CORPOCLAW__VERDICT__VERDICT_DENY;
	decision.rule = "{name: a.example} (p.yaml:4)";
	request.decision = &decision;
	request.name = "a\x1b[2J\n\xff";
	request.path = message_bytes(long_path);
	report = REPORT(REQUEST, request, &request);
	cr_assert(broker_report_tame(report));
	cr_expect_str_eq(report->request->name, "a\\x1b[2J \\xff");
	cr_expect_str_eq(report->request->decision->rule, decision.rule);
	cr_expect_eq(report->request->path.len, BROKER_FIELD_MAX);

	report->request->path.len = 8;
	for (int round = 0; round < 5000; round++) {
		buffer_truncate(&packed, 0);
		message_pack(&report->base, &packed);
		packed.data[sample_random(&seed, packed.size)] = (char)sample_random(&seed, 256);
		taken += check_broker_report((uint8_t *)packed.data, packed.size);
	}
	cr_expect(taken > 1000 && taken < 5000, "%u", taken);
}
