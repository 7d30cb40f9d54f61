/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/report/sandboxes.h"

#include "agent/report/readers.h"
#include "agent/report/topics.h"
#include "base/clock.h"
#include "schemas/sandbox_maps.h"

/*
 * An open sandbox is an object with its `story`, which is what is shown of it, and what is needed
 * only on the way: the `last_number` of its events, its `last_program`, and its `offence`.
 */
struct moment {
	struct sandboxes *all;
	json_t *sandbox, *story;
	uint64_t topics;
	const struct log_record *record;
	const Corpoclaw__Event *event;
};

void sandboxes_init(struct sandboxes *sandboxes, bool just_one)
{
	*sandboxes = (struct sandboxes){
		.open = json_object(),
		.shown = json_array(),
		.kills = json_array(),
		.policy_changes = json_array(),
		.numbering = json_pack("{si si si si si}", "sandboxes", 0, "whole", 0,
		                       "without_start", 0, "without_stop", 0, "missing_events", 0),
		.processes.shown_in_one_max = PROCESSES_SHOWN_MAX / (just_one ? 1 : 10),
	};
}

static json_t *open_sandbox(struct sandboxes *all, const Corpoclaw__Event *event)
{
	json_t *story = json_pack("{so so so so}", "id", fact_text(event->sandbox), "tenant",
	                          fact_text(event->tenant), "task", fact_text(event->task), "user",
	                          fact_text(event->user));
	json_t *sandbox = json_pack("{so so sb}", "story", story, "last_number",
	                            fact_number(event->sandbox_sequence - 1), "from_first",
	                            event->sandbox_sequence == 1);

	if (event->origin_case) {
		fact_set(story, "namespace", fact_text(event->in_pod->namespace_));
		fact_set(story, "pod", fact_text(event->in_pod->pod));
	}
	if (all->count++ < SANDBOXES_SHOWN_MAX) {
		fact_set(story, "processes", json_object());
		json_array_append(all->shown, story);
	}
	fact_set(all->open, event->sandbox, sandbox);
	return sandbox;
}

static void close_sandbox(struct sandboxes *all, json_t *sandbox)
{
	json_t *story = fact_at(sandbox, "story");
	bool began = json_is_true(fact_at(sandbox, "from_first"));
	bool ended = fact_at(story, "stop") || fact_at(story, "refusal");
	bool whole = began && ended && !fact_number_at(story, "missing_events");

	fact_set(story, "whole", json_boolean(whole));
	fact_add(all->numbering, "sandboxes", 1);
	fact_add(all->numbering, "whole", whole);
	fact_add(all->numbering, "without_start", !began);
	fact_add(all->numbering, "without_stop", !ended);
	fact_add(all->numbering, "missing_events", fact_number_at(story, "missing_events"));
}

static json_t *stamped(const struct moment *now)
{
	return fact_stamp(json_object(), now->record, now->event);
}

static void count_policy(const struct moment *now, const char *digest, const char *name)
{
	json_t *identity =
		json_pack("{so so}", "digest", fact_text(digest), "name", fact_text(name));

	tally_count(&now->all->policies, 0, identity, now->record, now->event);
}

static void add_start(const struct moment *now, const Corpoclaw__SandboxStart *start)
{
	json_t *facts = stamped(now);

	fact_set(facts, "command", fact_command(start->argv, start->n_argv));
	fact_set(facts, "runtime", fact_text(start->runtime));
	fact_set(facts, "policy_name", fact_text(start->policy_name));
	fact_set(facts, "policy_digest", fact_text(start->policy_digest));
	fact_set(facts, "workspace", fact_bytes(start->workspace));
	fact_set(facts, "image", fact_text(start->image));
	fact_set(facts, "image_digest", fact_text(start->image_digest));
	fact_set(facts, "actor", fact_text(start->actor));
	fact_set(now->story, "start", facts);
	count_policy(now, start->policy_digest, start->policy_name);
	for (size_t i = 0; i < start->n_mechanisms; i++) {
		const Corpoclaw__Mechanism *held = start->mechanisms[i];

		tally_count(&now->all->mechanisms, !!*held->limitation,
		            json_pack("{so so so}", "rule", fact_text(held->rule), "mechanism",
		                      fact_text(held->mechanism), "limitation",
		                      fact_text(held->limitation)),
		            now->record, now->event);
	}
}

static void list_paths(const struct moment *now, json_t *facts, const char *fate,
                       const ProtobufCBinaryData *paths, size_t count)
{
	uint64_t *shown = &now->all->paths_shown[!strcmp(fate, "held")];
	size_t room = fact_at(now->story, "processes") ? PATHS_SHOWN_MAX - *shown : 0;

	for (size_t i = 0; i < MIN(count, room); i++, ++*shown)
		json_array_append_new(
			fact_at(facts, "paths"),
			json_pack("{so ss}", "path", fact_bytes(paths[i]), "fate", fate));
	fact_add(facts, "unlisted", count - MIN(count, room));
}

static json_t *describe_workspace(const struct moment *now, const Corpoclaw__WorkspaceOutcome *end)
{
	json_t *facts = json_pack("{so s[]}", "result", fact_text(end->result), "paths");

	fact_add(facts, "written", end->written);
	fact_add(facts, "held", end->held);
	fact_add(facts, "conflicts", end->conflicts);
	fact_add(facts, "unlisted", end->unlisted);
	list_paths(now, facts, "held", end->held_paths, end->n_held_paths);
	list_paths(now, facts, "conflict", end->conflict_paths, end->n_conflict_paths);
	list_paths(now, facts, "quarantined", end->quarantined_paths, end->n_quarantined_paths);
	list_paths(now, facts, "deleted", end->deleted_paths, end->n_deleted_paths);
	list_paths(now, facts, "written", end->written_paths, end->n_written_paths);
	return facts;
}

static void add_stop(const struct moment *now, const Corpoclaw__SandboxStop *stop)
{
	json_t *facts = stamped(now);

	fact_set(facts, "reason", fact_text(stop->reason));
	fact_set(facts, "exit_status", json_integer(stop->exit_status));
	fact_set(facts, "duration_ms", fact_number(stop->duration_ns / NS_PER_MS));
	fact_set(facts, "error", fact_text(stop->error));
	if (stop->workspace)
		fact_set(facts, "workspace", describe_workspace(now, stop->workspace));
	fact_set(now->story, "stop", facts);
}

static json_t *list_settings(char *const *settings, size_t count, json_t *change)
{
	json_t *items = json_array();

	for (size_t i = 0; i < MIN(count, SETTINGS_SHOWN_MAX); i++)
		json_array_append_new(items, fact_text(settings[i]));
	fact_add(change, "unlisted", count - json_array_size(items));
	return items;
}

static void add_policy_change(const struct moment *now, const Corpoclaw__PolicyChange *change)
{
	json_t *facts;

	count_policy(now, change->policy_digest, change->policy_name);
	if (now->all->policy_change_count++ >= POLICY_CHANGES_SHOWN_MAX)
		return;
	facts = stamped(now);
	fact_set(facts, "name", fact_text(change->policy_name));
	fact_set(facts, "digest", fact_text(change->policy_digest));
	fact_set(facts, "previous_digest", fact_text(change->previous_digest));
	fact_set(facts, "actor", fact_text(change->actor));
	fact_add(facts, "connections_cut", change->connections_cut);
	fact_add(facts, "unlisted", change->unlisted);
	fact_set(facts, "added", list_settings(change->added, change->n_added, facts));
	fact_set(facts, "removed", list_settings(change->removed, change->n_removed, facts));
	json_array_append_new(now->all->policy_changes, facts);
}

static const char *explain_reason(const char *reason)
{
	static const char *const sentences[][2] = {
#define X(constant, word, sentence) { word, sentence },
		REASONS(X)
#undef X
	};

	for (size_t i = 0; i < ARRAY_SIZE(sentences); i++)
		if (!strcmp(sentences[i][0], reason))
			return sentences[i][1];
	return "";
}

/* The kill's own record comes after all else, so this is where its cause stands in time. */
static void note_offence(const struct moment *now)
{
	json_t *offence = stamped(now);

	fact_set(offence, "last_program", process_lineage(fact_at(now->sandbox, "last_program")));
	fact_set(now->sandbox, "offence", offence);
}

static void add_kill(const struct moment *now, const Corpoclaw__Kill *kill)
{
	const Corpoclaw__Decision *decision = event_decision(now->event);
	bool violation = now->topics & TOPIC(VIOLATION_KILL);
	json_auto_t *offender = NULL;
	json_t *facts;

	if (now->all->kill_counts[violation]++ >= KILLS_SHOWN_MAX)
		return;
	facts = stamped(now);
	fact_set(facts, "violation", json_boolean(violation));
	fact_set(facts, "task", fact_text(now->event->task));
	fact_set(facts, "reason", fact_text(decision->reason));
	fact_set(facts, "explanation", json_string(explain_reason(decision->reason)));
	fact_set(facts, "rule", fact_text(decision->rule));
	fact_set(facts, "attempt", fact_text(kill->attempt));
	fact_set(facts, "suggestion", fact_text(kill->suggestion));
	fact_set(facts, "actor", fact_text(kill->actor));
	if (kill->process && kill->process->pid)
		offender = processes_identify(&now->all->processes, now->event, kill->process);
	fact_set(facts, "lineage", process_lineage(offender));
	json_object_set(facts, "offence", fact_at(now->sandbox, "offence"));
	json_array_insert_new(now->all->kills,
	                      violation ? now->all->kill_counts[true] - 1
	                                : json_array_size(now->all->kills),
	                      facts);
}

static void follow_numbering(const struct moment *now)
{
	uint64_t number = now->event->sandbox_sequence;
	uint64_t last = fact_number_at(now->sandbox, "last_number");

	fact_add(now->story, "records", 1);
	fact_add(now->story, "missing_events", number > last ? number - last - 1 : 1);
	fact_add(now->sandbox, "last_number", number - MIN(number, last));
}

void sandboxes_add(struct sandboxes *sandboxes, uint64_t topics, const struct log_record *record,
                   const Corpoclaw__Event *event, const json_t *attested)
{
	struct moment now = {
		.all = sandboxes, .topics = topics, .record = record, .event = event
	};

	/* What the agent notes about a sandbox is outside its numbering, and may follow its stop.
	 */
	if (!*event->sandbox || !event->sandbox_sequence)
		return;
	now.sandbox =
		json_object_get(sandboxes->open, event->sandbox) ?: open_sandbox(sandboxes, event);
	now.story = fact_at(now.sandbox, "story");
	follow_numbering(&now);
	if (fact_at(now.story, "processes"))
		readers_add(now.story, record, event, attested);

	if (topics & TOPIC(START))
		add_start(&now, event->start);
	else if (topics & TOPIC(PROGRAM))
		fact_set(now.sandbox, "last_program",
		         processes_add_exec(&sandboxes->processes, fact_at(now.story, "processes"),
		                            record, event));
	else if (topics & TOPIC(POLICY_CHANGE))
		add_policy_change(&now, event->policy);
	else if ((topics & TOPIC(REFUSED_START)) && event->sandbox_sequence == 1)
		fact_set(now.story, "refusal", fact_text(event->agent->detail));
	else if (event->type_case == CORPOCLAW__EVENT__TYPE_KILL)
		add_kill(&now, event->kill);
	else if (event_decision(event)->verdict == CORPOCLAW__VERDICT__VERDICT_KILL &&
	         !fact_at(now.sandbox, "offence"))
		note_offence(&now);

	if (event->type_case == CORPOCLAW__EVENT__TYPE_STOP) {
		add_stop(&now, event->stop);
		close_sandbox(sandboxes, now.sandbox);
		json_object_del(sandboxes->open, event->sandbox);
	}
}

void sandboxes_tell(struct sandboxes *sandboxes, json_t *findings)
{
	json_t *open = sandboxes->open;

	for (void *at = json_object_iter(open); at; at = json_object_iter_next(open, at))
		close_sandbox(sandboxes, json_object_iter_value(at));
	fact_set(findings, "numbering", json_incref(sandboxes->numbering));
	fact_set(findings, "process_limits",
	         json_pack("{so si}", "in_one", fact_number(sandboxes->processes.shown_in_one_max),
	                   "in_all", PROCESSES_SHOWN_MAX));
	fact_set(findings, "kills",
	         fact_list(json_incref(sandboxes->kills),
	                   sandboxes->kill_counts[0] + sandboxes->kill_counts[1], KILLS_SHOWN_MAX));
	fact_set(findings, "sandboxes",
	         fact_list(json_incref(sandboxes->shown), sandboxes->count, SANDBOXES_SHOWN_MAX));
	fact_set(findings, "policies", tally_to_json(&sandboxes->policies, NULL));
	fact_set(findings, "policy_changes",
	         fact_list(json_incref(sandboxes->policy_changes), sandboxes->policy_change_count,
	                   POLICY_CHANGES_SHOWN_MAX));
	fact_set(findings, "mechanisms", tally_to_json(&sandboxes->mechanisms, NULL));
}

void sandboxes_free(struct sandboxes *sandboxes)
{
	json_decref(sandboxes->open);
	json_decref(sandboxes->shown);
	json_decref(sandboxes->kills);
	json_decref(sandboxes->policy_changes);
	json_decref(sandboxes->numbering);
	processes_free(&sandboxes->processes);
	tally_free(&sandboxes->policies);
	tally_free(&sandboxes->mechanisms);
}
