/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/metrics/tally.h"

#include <criterion/criterion.h>

#include "base/message.h"

static void count(struct tally *tally, Corpoclaw__Event__TypeCase type, void *body)
{
	Corpoclaw__Event event = CORPOCLAW__EVENT__INIT;
	_cleanup_buffer_ struct buffer packed = {};
	struct event_outline outline;

	event.type_case = type;
	event.kill = body; /* they share their place */
	message_pack(&event.base, &packed);
	cr_assert(event_outline_read(&outline, buffer_field(&packed)));
	tally_event(tally, &outline);
}

Test(tally, reads_each_field_as_the_schema_packs_it)
{
	static const char *const expected[] = {
		"verdicts_total{type=\"dns\",verdict=\"deny\"} 1\n",
		"verdicts_total{type=\"connection\",verdict=\"deny\"} 1\n",
		"verdicts_total{type=\"file\",verdict=\"deny\"} 1\n",
		"verdicts_total{type=\"module\",verdict=\"deny\"} 1\n",
		"verdicts_total{type=\"request\",verdict=\"deny\"} 1\n",
		"verdicts_total{type=\"tool\",verdict=\"deny\"} 1\n",
		"approvals_total{state=\"expired\"} 1\n",
		"detections_total{response=\"freeze\"} 1\n",
		"kills_total{cause=\"time_limit\"} 2\n",
		"bucket{le=\"0.005\"} 0\n",
		"bucket{le=\"0.01\"} 1\n",
		"bucket{le=\"5\"} 1\n",
		"bucket{le=\"+Inf\"} 2\n",
		"seconds_sum 60.01\n",
		"lost_total{source=\"rate\"} 7\n",
		"lost_total{source=\"other\"} 7\n",
	};
	Corpoclaw__Decision decision = CORPOCLAW__DECISION__INIT;
	Corpoclaw__Connection connection = CORPOCLAW__CONNECTION__INIT;
	Corpoclaw__KernelAccess module = CORPOCLAW__KERNEL_ACCESS__INIT;
	Corpoclaw__FileAccess file = CORPOCLAW__FILE_ACCESS__INIT;
	Corpoclaw__Kill kill = CORPOCLAW__KILL__INIT;
	Corpoclaw__Loss loss = CORPOCLAW__LOSS__INIT;
	Corpoclaw__BrokeredRequest request = CORPOCLAW__BROKERED_REQUEST__INIT;
	Corpoclaw__Detection detection = CORPOCLAW__DETECTION__INIT;
	Corpoclaw__Approval approval = CORPOCLAW__APPROVAL__INIT;
	Corpoclaw__ToolCall call = CORPOCLAW__TOOL_CALL__INIT;
	Corpoclaw__Dns dns = CORPOCLAW__DNS__INIT;
	_cleanup_buffer_ struct buffer text = {};
	struct tally tally = {};

	decision.verdict = CORPOCLAW__VERDICT__VERDICT_DENY;
	decision.reason = "time_limit";
	dns.decision = connection.decision = file.decision = &decision;
	module.decision = kill.decision = request.decision = call.decision = &decision;
	approval.state = "expired";
	detection.response = "freeze";
	count(&tally, CORPOCLAW__EVENT__TYPE_REQUEST, &request);
	count(&tally, CORPOCLAW__EVENT__TYPE_TOOL, &call);
	count(&tally, CORPOCLAW__EVENT__TYPE_APPROVAL, &approval);
	count(&tally, CORPOCLAW__EVENT__TYPE_DETECTION, &detection);
	count(&tally, CORPOCLAW__EVENT__TYPE_DNS, &dns);
	count(&tally, CORPOCLAW__EVENT__TYPE_FILE, &file);
	count(&tally, CORPOCLAW__EVENT__TYPE_MODULE, &module);
	loss.count = 7;
	for (int i = 0; i < 2; i++) {
		connection.state = i ? "closed" : "refused";
		count(&tally, CORPOCLAW__EVENT__TYPE_CONNECTION, &connection);
		kill.latency_ns = i ? 60000000000 : 10000000;
		count(&tally, CORPOCLAW__EVENT__TYPE_KILL, &kill);
		loss.source = i ? "rate" : "\"} 1\nforged";
		count(&tally, CORPOCLAW__EVENT__TYPE_LOSS, &loss);
	}
	decision.verdict = 99;
	count(&tally, CORPOCLAW__EVENT__TYPE_DNS, &dns);

	tally_print(&tally, &text);
	for (size_t i = 0; i < ARRAY_SIZE(expected); i++)
		cr_expect(strstr(text.data, expected[i]), "%s", expected[i]);
	cr_assert_null(strstr(text.data, "forged"));
}
