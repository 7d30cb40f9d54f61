/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/report/verdict.h"

#include "agent/report/fact.h"

/* In `text`, # stands for the count, and [one|many] for the form that fits it. */
static json_t *counted(const char *text, uint64_t count)
{
	_cleanup_buffer_ struct buffer out = {};
	bool skipping = false;

	for (; *text; text++) {
		if (*text == '[' || *text == '|' || *text == ']')
			skipping = *text != ']' && (*text == '[') != (count == 1);
		else if (!skipping && *text == '#')
			buffer_printf(&out, "%s", number_grouped(count).text);
		else if (!skipping)
			buffer_append(&out, text, 1);
	}
	return json_string(out.data);
}

struct statement {
	const char *kind;
	const char *count; /* its path in the findings; nothing is said if it is 0 */
	const char *text;
};

/* The gravest first. */
static const struct statement outcomes[] = {
	{ "killed", "totals.violation_kills.count",
	  "[A sandbox was|# sandboxes were] killed for breaking the policy." },
	{ "denied", "totals.detections.count", "Suspect behaviour was detected # [time|times]." },
	{ "let-through", "totals.let_through.count",
	  "# [action|actions] against the policy [was|were] let through, in audit mode." },
	{ "denied", "denied", "# [attempt|attempts] against the policy [was|were] refused." },
	{ "stopped", "totals.operator_kills.count",
	  "[A sandbox was|# sandboxes were] killed by an operator." },
	{ "stopped", "totals.limit_stops.count",
	  "[A sandbox|# sandboxes] ended at a limit of time or memory." },
	{ "stopped", "totals.refused_starts.count", "# [request was|requests were] refused." },
	{ "stopped", "totals.refused_attestations.count",
	  "A machine’s evidence was refused # [time|times]." },
	{ "stopped", "totals.dead_letters.count",
	  "# [request for approval was|requests for approval were] refused, as nobody answered." },
	{ "held", "totals.holds.count",
	  "Changes of # [sandbox|sandboxes] were held for review, as they could run on the host." },
};

/* With any of these, the lack of a violation shows little. */
static const struct statement holes[] = {
	{ "damage", "verification.unreadable_places",
	  "The log is unreadable in # [place|places]. The rest of [that segment|those segments] is "
	  "not in this report." },
	{ "lost", "lost_events", "# [event was|events were] lost before reaching the log." },
	{ "missing", "numbering.missing_events",
	  "# [event is|events are] missing from the middle of a sandbox’s numbering." },
	{ "gap", "verification.host_gaps",
	  "The host went down or the log’s tail was torn # [time|times], so events may be "
	  "missing." },
	{ "failed", "totals.failed_stops.count",
	  "# [sandbox|sandboxes] ended through a fault of CorpoClaw or its host; the last events "
	  "may "
	  "be missing." },
	{ "unknown", "totals.unknown_records.count",
	  "# [record is|records are] of a type that this release does not know." },
};

static const struct statement caveats[] = {
	{ "unsigned", "verification.unsigned_in_report",
	  "# [record|records] here [is|are] under no checkpoint that verified." },
	{ "left-out", "verification.later_records",
	  "# later [record was|records were] not signed yet, and [is|are] left out." },
	{ "expired", "verification.expired_records",
	  "The log’s first # [record has|records have] expired, whoever they were about." },
	{ "torn", "verification.torn_bytes",
	  "The log ends in # [byte|bytes] of an unfinished record, as after a crash." },
	{ "erased", "totals.erased_records.count",
	  "The names, paths and arguments of # [record|records] were erased or withheld." },
	{ "no-start", "numbering.without_start",
	  "# [sandbox|sandboxes] began before the first record here." },
	{ "no-stop", "numbering.without_stop",
	  "# [sandbox has|sandboxes have] no stop here: still running, or ended after the "
	  "period." },
	{ "open", "traffic.unclosed",
	  "# [connection has|connections have] no closing record, so [its|their] bytes are not "
	  "counted." },
	{ "audit", "totals.audit_starts.count",
	  "# [sandbox|sandboxes] ran in audit mode, which lets traffic out to any public "
	  "address." },
	{ "weaker", "totals.weaker_starts.count",
	  "In # [sandbox|sandboxes], some rules were held by a weaker mechanism: see Policies." },
	{ "weak-attestation", "totals.weak_attestations.count",
	  "Evidence under a test root, or of a machine that its host may debug, was accepted # "
	  "[time|times]." },
	{ "not-judged", "attestations.not_judged",
	  "# accepted [attestation was|attestations were] not judged again: narrow the scope." },
	{ "live", "totals.live_starts.count",
	  "# [sandbox|sandboxes] edited the host’s folder directly; those edits are not logged." },
	{ "guest", "totals.guest_records.count",
	  "# [record comes|records come] from a sensor inside the sandbox, which a workload that "
	  "breaks its kernel could fool." },
};

static void state_all(json_t *out, const json_t *findings, const struct statement *statements,
                      size_t count)
{
	for (const struct statement *each = statements; each < statements + count; each++) {
		uint64_t number = fact_number_at(findings, each->count);

		if (number)
			json_array_append_new(out, json_pack("{ss so so}", "kind", each->kind,
			                                     "count", fact_number(number), "text",
			                                     counted(each->text, number)));
	}
}

static json_t *judge(const json_t *findings, bool has_holes)
{
	json_t *details = json_array(), *gravest, *verdict;
	const char *kind = "clean", *headline = "No violation of the policy is recorded.";

	state_all(details, findings, outcomes, ARRAY_SIZE(outcomes));
	gravest = json_array_get(details, 0);
	if (!json_is_true(fact_at(findings, "verification.ok"))) {
		kind = "unverified";
		headline = "The log failed verification. Do not rely on what follows.";
	} else if (fact_number_at(findings, "attestations.contradicted")) {
		kind = "unverified";
		headline = "The log calls a machine attested, and its evidence does not bear that "
			   "out.";
	} else if (fact_number_at(findings, "denied") ||
	           fact_number_at(findings, "totals.violation_kills.count") ||
	           fact_number_at(findings, "totals.detections.count") ||
	           fact_number_at(findings, "totals.let_through.count")) {
		verdict = json_pack("{sO sO so}", "kind", fact_at(gravest, "kind"), "headline",
		                    fact_at(gravest, "text"), "details", details);
		json_array_remove(details, 0);
		return verdict;
	} else if (has_holes) {
		kind = "incomplete";
		headline = "No violation is recorded, but events may be missing.";
	}
	return json_pack("{ss ss so}", "kind", kind, "headline", headline, "details", details);
}

static json_t *completeness(const char *kind, json_t *text)
{
	return json_pack("{ss so}", "kind", kind, "text", text);
}

static json_t *judge_completeness(const json_t *findings)
{
	uint64_t tenant_from = fact_number_at(findings, "verification.tenant_from");
	uint64_t first = fact_number_at(findings, "numbering.tenant_first");
	uint64_t whole = fact_number_at(findings, "numbering.whole");

	if (tenant_from == 1)
		return completeness("tenant",
		                    json_string("Completeness is proven: these are all of the "
		                                "tenant’s records up to the checkpoint."));
	if (tenant_from)
		return completeness(
			"tenant-from",
			counted("Completeness is proven from number # in the tenant’s chain "
		                "up to the checkpoint. Earlier records are not here.",
		                tenant_from));
	if (fact_at(findings, "scope.sandbox") && whole == 1 &&
	    fact_number_at(findings, "numbering.sandboxes") == 1)
		return completeness(
			"sandbox",
			json_string("Completeness is proven: the sandbox’s own events are "
		                    "numbered without a break from start to stop."));
	if (first)
		return completeness(
			"tenant-run",
			json_sprintf(
				"Completeness is proven only from number %s to %s in the tenant’s "
				"chain. Records before or after those may belong to the period.",
				number_grouped(first).text,
				number_grouped(fact_number_at(findings, "numbering.tenant_last"))
					.text));
	return completeness(
		"inclusion",
		counted(whole ? "Only inclusion is proven: other records may belong here. # "
	                        "[sandbox is|sandboxes are] numbered without a break from "
	                        "start to stop."
	                      : "Only inclusion is proven: other records may belong here.",
	                whole));
}

void verdict_tell(json_t *findings)
{
	static const char *const denials[] = { "totals.denied_connections.count",
		                               "totals.denied_lookups.count",
		                               "totals.denied_files.count",
		                               "totals.denied_programs.count",
		                               "totals.denied_requests.count" };
	uint64_t opened = fact_number_at(findings, "traffic.opened");
	uint64_t closed = fact_number_at(findings, "traffic.closed");
	json_t *said = json_array();

	for (size_t i = 0; i < ARRAY_SIZE(denials); i++)
		fact_add(findings, "denied", fact_number_at(findings, denials[i]));
	fact_add(fact_at(findings, "traffic"), "unclosed", opened - MIN(opened, closed));
	state_all(said, findings, holes, ARRAY_SIZE(holes));
	fact_set(findings, "verdict", judge(findings, json_array_size(said)));
	state_all(said, findings, caveats, ARRAY_SIZE(caveats));
	fact_set(findings, "caveats", said);
	if (fact_at(findings, "verification.checkpoint"))
		fact_set(findings, "completeness", judge_completeness(findings));
}
