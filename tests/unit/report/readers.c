/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/report/readers.h"

#include <criterion/criterion.h>

#include "base/alloc.h"

static json_t *story;
static struct log_record record;

static void setup(void)
{
	story = json_object();
}

static void teardown(void)
{
	json_decref(story);
}

TestSuite(report_readers, .init = setup, .fini = teardown);

static void connect_with(const char *state, const char *name, const char *peer, bool inbound)
{
	Corpoclaw__Connection connection = CORPOCLAW__CONNECTION__INIT;
	Corpoclaw__Event event = CORPOCLAW__EVENT__INIT;

	connection.state = (char *)state;
	connection.name = connection.address = (char *)name;
	connection.peer_sandbox = connection.peer_tenant = (char *)peer;
	connection.inbound = inbound;
	event.type_case = CORPOCLAW__EVENT__TYPE_CONNECTION;
	event.connection = &connection;
	readers_add(story, &record, &event, NULL);
}

static void use_gpu(const char *address, const char *action)
{
	Corpoclaw__DeviceUse use = CORPOCLAW__DEVICE_USE__INIT;
	Corpoclaw__Event event = CORPOCLAW__EVENT__INIT;

	use.address = (char *)address;
	use.action = (char *)action;
	event.type_case = CORPOCLAW__EVENT__TYPE_DEVICE;
	event.device = &use;
	readers_add(story, &record, &event, NULL);
}

static void expect_parties(const char *expected)
{
	_cleanup_buffer_ struct buffer found = {};
	const json_t *party;
	size_t i;

	json_array_foreach(fact_at(story, "readers.parties"), i, party)
		buffer_printf(&found, "%s:%s:%s;", fact_text_at(party, "kind"),
		              fact_text_at(party, "who"), fact_text_at(party, "last"));
	cr_expect_str_eq(found.data ?: "", expected, "%s", found.data ?: "");
}

Test(report_readers, each_party_that_got_through_is_named_once)
{
	connect_with("open", "api", "", false);
	connect_with("closed", "api", "", false);
	connect_with("refused", "thief", "", false);
	connect_with("attempt", "unsent", "", false);
	connect_with("open", "::1", "", true);
	connect_with("open", "", "a", false);
	connect_with("closed", "241.0.0.7", "", false);
	connect_with("open", "", "b", true);
	connect_with("refused", "", "c", true);
	expect_parties("destination:api:;client:::1:;server_sandbox:a of tenant a:;"
	               "client_sandbox:b of tenant b:;");
	cr_expect_str_eq(fact_text_at(story, "readers.host"), "open");
}

Test(report_readers, an_audited_lookup_and_a_request_that_was_cut_short_have_readers)
{
	Corpoclaw__Decision decision = CORPOCLAW__DECISION__INIT;
	Corpoclaw__BrokeredRequest request = CORPOCLAW__BROKERED_REQUEST__INIT;
	Corpoclaw__Event event = CORPOCLAW__EVENT__INIT;
	Corpoclaw__Dns dns = CORPOCLAW__DNS__INIT;
	static char *const names[] = { "", "allowed", "audited", "denied" };

	request.decision = dns.decision = &decision;
	event.type_case = CORPOCLAW__EVENT__TYPE_DNS;
	event.dns = &dns;
	while (decision.verdict < CORPOCLAW__VERDICT__VERDICT_DENY) {
		dns.name = names[++decision.verdict];
		readers_add(story, &record, &event, NULL);
	}
	event.type_case = CORPOCLAW__EVENT__TYPE_REQUEST;
	event.request = &request;
	for (; request.bytes_sent < 2; request.bytes_sent++) {
		request.name = request.bytes_sent ? "begun" : "unsent";
		readers_add(story, &record, &event, NULL);
	}
	expect_parties("name_server:audited:;destination:begun:;");
}

Test(report_readers, lost_events_leave_the_list_open)
{
	Corpoclaw__Event event = CORPOCLAW__EVENT__INIT;

	connect_with("open", "api", "", false);
	cr_expect_null(fact_at(story, "readers.has_losses"));
	event.type_case = CORPOCLAW__EVENT__TYPE_LOSS;
	readers_add(story, &record, &event, NULL);
	cr_expect(json_is_true(fact_at(story, "readers.has_losses")));
}

Test(report_readers, many_of_one_kind_hide_none_of_another)
{
	for (int i = 0; i < PARTIES_SHOWN_MAX + 3; i++) {
		_cleanup_free_ char *name = xasprintf("host-%d", i);

		connect_with("open", name, "", false);
	}
	connect_with("open", "", "a", true);
	cr_expect_eq(json_array_size(fact_at(story, "readers.parties")), PARTIES_SHOWN_MAX + 1);
	cr_expect_eq(fact_number_at(story, "readers.records_left_out"), 3);
}

Test(report_readers, only_a_reset_after_the_loan_clears_a_gpu)
{
	static const char *const steps[][2] = {
		{ "a", "reset" },  { "a", "lend" },  { "a", "reset" },
		{ "a", "return" }, { "b", "reset" }, { "b", "lend" },
		{ "b", "return" }, { "c", "lend" },  { "c", "withhold" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(steps); i++)
		use_gpu(steps[i][0], steps[i][1]);
	expect_parties("gpu:a:reset;gpu:b:lend;gpu:c:withhold;");
}

Test(report_readers, only_its_own_launch_shuts_the_host_out)
{
	static const struct {
		const char *purpose;
		bool shields;
		const char *host;
	} steps[] = { { "key_broker", true, "open" },
		      { "launch", true, "shut" },
		      { "launch", false, "open" } };
	Corpoclaw__Attestation attestation = CORPOCLAW__ATTESTATION__INIT;
	Corpoclaw__Event event = CORPOCLAW__EVENT__INIT;

	event.type_case = CORPOCLAW__EVENT__TYPE_ATTESTATION;
	event.attestation = &attestation;
	for (size_t i = 0; i < ARRAY_SIZE(steps); i++) {
		json_auto_t *attested =
			json_pack("{si ss ss ss sb}", "record", 1, "platform", "snp", "measurement",
		                  "ab", "weakness", "", "shields", steps[i].shields);

		attestation.purpose = (char *)steps[i].purpose;
		readers_add(story, &record, &event, attested);
		cr_expect_str_eq(fact_text_at(story, "readers.host"), steps[i].host, "step %zu", i);
	}
}
