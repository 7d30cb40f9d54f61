/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Reads bytes as a script for a topic: an honest node sends, repeats or loses messages, and someone
 * without its key adds what they like. The verdict must then fit what was done, and of the `admin`
 * events only the node's own may be vouched for.
 */
#pragma once

#include "base/reader.h"
#include "sinks/vouch.h"
#include "tests/fuzz/fleet_history.h"

#define SCRIPT_STEPS_MAX 40
/* Each letter is an action. A round has two, then some work, then a checkpoint. */
#define SCRIPT_ACTIONS "abcdef"

enum step {
	SEND,
	REPEAT,
	LOSE,
	REPLAY,
	FORGE,
	CORRUPT,
	SCRIBBLE,
	STEP_KINDS
};

struct script {
	const struct history *history;
	struct fleet_rules rules;
	struct made_topic topic;
	struct buffer made[SCRIPT_STEPS_MAX];
	bool present[HISTORY_MESSAGES_MAX];
	size_t next;
	bool forged, corrupted, disordered;
};

static inline Corpoclaw__Event script_action(Corpoclaw__AdminAction *action, char *word)
{
	Corpoclaw__Event event = CORPOCLAW__EVENT__INIT;

	corpoclaw__admin_action__init(action);
	action->action = word;
	event.type_case = CORPOCLAW__EVENT__TYPE_ADMIN;
	event.admin = action;
	return event;
}

static inline const struct history *script_history(void)
{
	static struct history history;

	if (history.count)
		return &history;
	for (size_t i = 0; SCRIPT_ACTIONS[i]; i++) {
		Corpoclaw__AdminAction action;
		char word[] = { SCRIPT_ACTIONS[i], '\0' };
		Corpoclaw__Event event = script_action(&action, word);

		history_append(&history, &event);
		if (i % 2 == 0)
			continue;
		history_work(&history, 8);
		history_checkpoint(&history, 0);
	}
	return &history;
}

/* Whether it is a record of the chain under test, and the last checkpoint covers it. */
static inline bool script_covers(const struct script *script, size_t index)
{
	const struct history_message *message = &script->history->messages[index];

	return message->tenant &&
	       message->overall.sequence < script->history->chain.head.sequence &&
	       (!script->rules.tenant || !strcmp(message->tenant, script->rules.tenant));
}

static inline void script_send(struct script *script, size_t index)
{
	made_topic_add(&script->topic, script->history, index, index + 1);
	script->present[index] = true;
}

static inline void script_step(struct script *script, struct reader *reader, struct buffer *made)
{
	enum step step = reader_number(reader, 1) % STEP_KINDS;
	size_t amount = reader_number(reader, 1), index = amount % script->history->count;
	const struct history_message *message = &script->history->messages[index];
	Corpoclaw__AdminAction action;
	Corpoclaw__Event event = script_action(&action, "x");

	script->disordered |= step == LOSE || step == REPLAY || step == CORRUPT;
	if (step == SEND) {
		for (amount %= 8; amount && script->next < script->history->count; amount--)
			script_send(script, script->next++);
	} else if (step == REPEAT) {
		script->next -= MIN(amount % 16, script->next);
	} else if (step == LOSE && script->next < script->history->count) {
		script->next++;
	} else if (step == REPLAY) {
		script_send(script, index);
	} else if (step == FORGE && script_covers(script, index) && message->own.sequence < 8) {
		event.tenant = (char *)message->tenant;
		*made = history_successor(&message->overall, &message->own, &event).packed;
		script->forged = true;
	} else if (step == CORRUPT) {
		buffer_append(made, message->packed.data, message->packed.size);
		made->data[reader_number(reader, 2) % made->size] ^= 1 << amount % 8;
		/* The change may be one that leaves the record as it was. */
		script->corrupted = script->present[index] = true;
	} else if (step == SCRIBBLE) {
		amount = MIN(amount, reader->left);
		buffer_append(made, reader_bytes(reader, amount) ?: (const uint8_t *)"", amount);
		script->corrupted = true;
	}
	if (made->data)
		*ARRAY_PUSH(script->topic.messages, script->topic.count) = buffer_field(made);
}

static inline const char *script_judge(const struct script *script, const json_t *report)
{
	bool ok = json_is_true(json_object_get(report, "ok")), missing = false;
	bool untouched = !script->forged && !script->corrupted;

	for (size_t i = 0; i < script->history->count; i++)
		missing |= script_covers(script, i) && !script->present[i];
	if (report_finding(report, "forked") || report_finding(report, "wiped"))
		return "one history was taken for two";
	if (ok && missing)
		return "a missing record went unseen";
	if (ok && script->forged)
		return "a forged record went unseen";
	if (untouched && !missing && !ok)
		return "a whole chain was found wanting";
	if (untouched && missing && !report_finding(report, "gap"))
		return "a missing record was not called a gap";
	if (script->forged && !missing && !script->corrupted && !report_finding(report, "forged"))
		return "a forged record was not called so";
	return NULL;
}

/* How often each letter was told as an action. Anything else counts at 0. */
static unsigned int script_told[UINT8_MAX + 1];

static inline void script_hear(const char *node, const Corpoclaw__Event *event)
{
	const char *word = event->admin->action;
	bool genuine =
		!strcmp(node, HISTORY_NODE) && strlen(word) == 1 && strstr(SCRIPT_ACTIONS, word);

	script_told[genuine ? (uint8_t)*word : 0]++;
}

static inline const char *script_vouch(const struct script *script)
{
	struct trusted_key key = { .key = history_key(0) };
	struct vouching *vouching = vouching_new(&(struct trust){ &key, 1 }, script_hear);

	memset(script_told, 0, sizeof(script_told));
	for (size_t i = 0; i < script->topic.count; i++) {
		_cleanup_(parcel_clear) struct parcel parcel = {};

		if (parcel_load(&parcel, script->topic.messages[i], NULL) && !*parcel.tenant)
			vouching_take(vouching, &parcel);
	}
	vouching_free(vouching);
	if (script_told[0])
		return "a forged action was vouched for";
	for (const char *letter = SCRIPT_ACTIONS; *letter && !script->disordered; letter++)
		if (!script_told[(uint8_t)*letter])
			return "an action that came in order was not vouched for";
	return NULL;
}

/* NULL, or the invariant that was broken. */
static inline const char *fleet_run_script(const uint8_t *data, size_t size)
{
	struct reader reader = reader_of(data, size);
	struct script script = { .history = script_history() };
	json_auto_t *report = NULL;
	const char *broken;

	script.rules.tenant = reader_number(&reader, 1) % 2 ? HISTORY_TENANT : NULL;
	for (size_t i = 0; reader.left && !reader.failed && i < SCRIPT_STEPS_MAX; i++)
		script_step(&script, &reader, &script.made[i]);
	/* The last checkpoint and its three proofs always come, and come last. */
	for (script.next = MIN(script.next, script.history->count - 5);
	     script.next < script.history->count;)
		script_send(&script, script.next++);
	report = made_topic_judge(&script.topic, script.rules);
	broken = script_judge(&script, report) ?: script_vouch(&script);
	made_topic_free(&script.topic);
	for (size_t i = 0; i < SCRIPT_STEPS_MAX; i++)
		buffer_free(&script.made[i]);
	return broken;
}
