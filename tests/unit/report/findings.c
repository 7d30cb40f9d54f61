/* SPDX-License-Identifier: Apache-2.0 */
#include <criterion/criterion.h>

#include "agent/audit/notes.h"
#include "agent/report/findings.h"
#include "agent/report/page.h"
#include "agent/report/sandboxes.h"
#include "agent/report/survey.h"
#include "base/message.h"
#include "tests/unit/audit/fixture.h"

static const struct log_filter scope = { .sandbox = "s" };
static struct findings *findings;
static struct log_record record;
static uint64_t number;
static json_t *found;

static void setup(void)
{
	findings = findings_new(&scope);
}

static void teardown(void)
{
	findings_free(findings);
	json_decref(found);
}

TestSuite(report_findings, .init = setup, .fini = teardown);

static void add(Corpoclaw__Event event)
{
	event.sandbox = "s";
	event.sandbox_sequence = ++number;
	record.fields.sequence++;
	findings_add(findings, &record, &event);
}

#define ADD(TYPE, member, value)                                  \
	({                                                        \
		Corpoclaw__Event event_ = CORPOCLAW__EVENT__INIT; \
		event_.type_case = CORPOCLAW__EVENT__TYPE_##TYPE; \
		event_.member = (value);                          \
		add(event_);                                      \
	})

static void conclude(void)
{
	found = findings_conclude(findings, json_pack("{sb s{}}", "ok", true, "checkpoint"));
}

/* "cc:3 make:2 init:1": the process that runs a program, and its ancestors. */
static void run(const char *family)
{
	Corpoclaw__Process members[8], *lineage[8];
	Corpoclaw__Exec exec = CORPOCLAW__EXEC__INIT;
	size_t count = 0;

	for (char *at = (char *)family; *at; at += *at == ' ', count++) {
		char *colon = strchr(at, ':');

		corpoclaw__process__init(lineage[count] = &members[count]);
		members[count].name = (ProtobufCBinaryData){ colon - at, (uint8_t *)at };
		members[count].pid = strtoul(colon + 1, &at, 10);
		if (count)
			members[count - 1].parent_pid = members[count].pid;
	}
	exec.process = members;
	exec.lineage = lineage + 1;
	exec.n_lineage = count - 1;
	ADD(EXEC, exec, &exec);
}

static void connect_to(uint32_t port, Corpoclaw__Verdict verdict, char *state)
{
	Corpoclaw__Connection connection = CORPOCLAW__CONNECTION__INIT;
	Corpoclaw__Decision decision = CORPOCLAW__DECISION__INIT;

	decision.verdict = verdict;
	connection.decision = &decision;
	connection.port = port;
	connection.state = state;
	connection.bytes_sent = port;
	ADD(CONNECTION, connection, &connection);
}

static void stop(void)
{
	ADD(STOP, stop, &(Corpoclaw__SandboxStop)CORPOCLAW__SANDBOX_STOP__INIT);
}

static json_t *first(const char *path)
{
	return json_array_get(fact_at(found, path), 0);
}

/* An ancestor that no exec told of is marked with a question mark. */
static void spell_tree(struct buffer *out, const json_t *nodes)
{
	for (size_t i = 0; i < json_array_size(nodes); i++) {
		const json_t *node = json_array_get(nodes, i);

		buffer_printf(out, "(%s%s", fact_text_at(node, "name"),
		              fact_at(node, "record") ? "" : "?");
		spell_tree(out, fact_at(node, "children"));
		buffer_printf(out, ")");
	}
}

static void assert_tree(const char *expected)
{
	_cleanup_buffer_ struct buffer tree = {};

	conclude();
	spell_tree(&tree, fact_at(first("sandboxes.items"), "processes.roots"));
	cr_assert_str_eq(tree.data, expected);
}

static uint64_t caveat(const char *kind)
{
	json_t *caveats = fact_at(found, "caveats");

	for (size_t i = 0; i < json_array_size(caveats); i++)
		if (!strcmp(fact_text_at(json_array_get(caveats, i), "kind"), kind))
			return fact_number_at(json_array_get(caveats, i), "count");
	return 0;
}

Test(report_findings, a_reused_pid_gets_none_of_the_old_process)
{
	run("sh:2 init:1");
	run("make:3 sh:2 init:1");
	run("cc:4 make:3 sh:2 init:1");
	run("git:3 sh:2 init:1");
	run("ssh:5 git:3 sh:2 init:1");
	run("ls:6 sh:3 sh:2 init:1");        /* a subshell, with git's pid */
	run("as:7 ssh:4 ssh:5 sh:2 init:1"); /* other parents than cc and ssh had */
	assert_tree("(init?(sh(make(cc))(git(ssh))(sh?(ls))(ssh?(ssh?(as)))))");
}

Test(report_findings, a_renamed_or_orphaned_process_keeps_its_children)
{
	run("sh:2 init:1");
	run("node:3 sh:2 init:1");
	run("cc:4 npm:3 sh:2 init:1");
	run("as:5 cc:4 init:1");
	assert_tree("(init?(sh(node(cc(as)))))");
}

Test(report_findings, an_endless_chain_is_cut_and_still_gives_a_kill_its_lineage)
{
	Corpoclaw__Process process = CORPOCLAW__PROCESS__INIT;
	Corpoclaw__Kill kill = CORPOCLAW__KILL__INIT;
	const int count = 2 * PROCESSES_REMEMBERED + 100;
	_cleanup_buffer_ struct buffer page = {};
	char family[64];
	json_t *lineage;

	for (int pid = 3; pid < count; pid++) {
		snprintf(family, sizeof(family), "x:%d x:%d x:%d", pid, pid - 1, pid - 2);
		run(family);
	}
	process.pid = count - 1;
	process.parent_pid = count - 2;
	process.name = message_bytes("x");
	kill.process = &process;
	ADD(KILL, kill, &kill);
	conclude();
	cr_assert_eq(fact_number_at(first("sandboxes.items"), "processes.left_out"),
	             count - 1 - PROCESSES_SHOWN_MAX);
	lineage = fact_at(first("kills.items"), "lineage");
	cr_assert_eq(json_array_size(lineage), (count - 1) % PROCESSES_DEPTH_MAX);
	cr_assert_eq(
		fact_number_at(json_array_get(lineage, json_array_size(lineage) - 1), "record"),
		count - 3);
	page_render(&page, found, NULL);
	cr_assert(strstr(page.data, "under pid 32"));
}

Test(report_findings, a_flood_of_allowed_things_buries_no_denial_and_no_byte)
{
	const uint64_t count = TALLY_TRACKED_MAX + 7;
	json_t *timeline;

	for (uint32_t port = 1; port <= count; port++)
		connect_to(port, CORPOCLAW__VERDICT__VERDICT_ALLOW, "closed");
	connect_to(9, CORPOCLAW__VERDICT__VERDICT_DENY, "refused");
	conclude();
	cr_assert_str_eq(fact_text_at(first("destinations.items"), "verdict"), "deny");
	cr_assert_eq(
		fact_number_at(json_array_get(fact_at(found, "destinations.items"), 1), "port"),
		TALLY_TRACKED_MAX);
	cr_assert_eq(fact_number_at(found, "destinations.left_out"),
	             TALLY_TRACKED_MAX - TALLY_SHOWN_MAX);
	cr_assert_eq(fact_number_at(found, "destinations.untracked_records"), 7);
	cr_assert_eq(fact_number_at(found, "traffic.bytes_sent"), count * (count + 1) / 2);
	timeline = fact_at(found, "timeline.items");
	cr_assert_str_eq(
		fact_text_at(json_array_get(timeline, json_array_size(timeline) - 1), "verdict"),
		"deny");
}

Test(report_findings, an_unbroken_sandbox_is_clean_and_complete)
{
	connect_to(1, CORPOCLAW__VERDICT__VERDICT_ALLOW, "open");
	connect_to(1, CORPOCLAW__VERDICT__VERDICT_UNSPECIFIED, "attempt");
	connect_to(1, CORPOCLAW__VERDICT__VERDICT_ALLOW, "closed");
	stop();
	conclude();
	cr_assert_str_eq(fact_text_at(found, "verdict.kind"), "clean");
	cr_assert_str_eq(fact_text_at(found, "completeness.kind"), "sandbox");
	cr_assert_eq(fact_number_at(found, "traffic.connections"), 1);
	cr_assert_eq(json_array_size(fact_at(found, "caveats")), 0);
}

Test(report_findings, a_break_in_the_numbering_is_neither)
{
	connect_to(1, CORPOCLAW__VERDICT__VERDICT_ALLOW, "open");
	number += 3;
	stop();
	conclude();
	cr_assert_str_eq(fact_text_at(found, "verdict.kind"), "incomplete");
	cr_assert_str_eq(fact_text_at(found, "completeness.kind"), "inclusion");
	cr_assert_eq(caveat("missing"), 3);
	cr_assert_eq(caveat("open"), 1);
}

Test(report_findings, losses_and_erasures_are_said)
{
	Corpoclaw__Loss loss = CORPOCLAW__LOSS__INIT;

	loss.count = 1234;
	ADD(LOSS, loss, &loss);
	record.fields.personal_hash = hash_field(&record.hash);
	stop();
	conclude();
	cr_assert_str_eq(fact_text_at(found, "verdict.kind"), "incomplete");
	cr_assert_str_eq(fact_text_at(first("caveats"), "text"),
	                 "1,234 events were lost before reaching the log.");
	cr_assert_eq(caveat("erased"), 1);
}

Test(report_survey, a_gap_counts_where_it_could_have_cost_an_event, .init = audit_setup,
     .fini = audit_teardown)
{
	Corpoclaw__SandboxStop end = CORPOCLAW__SANDBOX_STOP__INIT;
	struct log *log = audit_open_log(1 << 20);
	Corpoclaw__Event *event = audit_event("before", "t", 1);

	event->type_case = CORPOCLAW__EVENT__TYPE_STOP;
	event->stop = &end;
	assert_ok(log_append(log, event, &audit_error));
	assert_ok(log_append(log, audit_event("during", "t", 2), &audit_error));
	assert_ok(log_note(log, "gap", "", "", &audit_error));
	assert_ok(log_append(log, audit_event("after", "t", 3), &audit_error));
	assert_ok(log_flush(log, &audit_error));
	log_close(log);

	cr_assert_eq(survey_host_gaps(audit_state, &(struct log_filter){ .sandbox = "before" }), 0);
	cr_assert_eq(survey_host_gaps(audit_state, &(struct log_filter){ .sandbox = "during" }), 1);
	cr_assert_eq(survey_host_gaps(audit_state, &(struct log_filter){ .sandbox = "after" }), 0);
	cr_assert_eq(survey_host_gaps(audit_state, &(struct log_filter){ .tenant = "t" }), 1);
}
