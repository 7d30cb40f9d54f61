/* SPDX-License-Identifier: Apache-2.0 */
#include "sinks/announcement.h"

#include "base/alloc.h"
#include "base/json.h"

/* What every service takes whole, even with each byte escaped for Slack. */
#define WORDS_SHOWN_MAX 512

static void add_fields(struct announcement *out, const json_t *event, const char *const *names)
{
	for (; *names; names++)
		if (*json_member_text(event, *names))
			json_object_set(out->fields, *names, json_object_get(event, *names));
}

#define ADD_FIELDS(out, event, ...) \
	add_fields(out, event, (const char *const[]){ __VA_ARGS__, NULL })

static void announce_kill(struct announcement *out, const json_t *event)
{
	out->title = "CorpoClaw killed a sandbox";
	out->summary = xasprintf(
		"CorpoClaw killed sandbox %s (%s)%s%s", json_member_text(event, "sandbox"),
		json_member_text(event, "reason"), *json_member_text(event, "attempt") ? ": " : "",
		json_member_text(event, "attempt"));
	out->class = "reason";
	out->severity =
		strcmp(json_member_text(event, "reason"), "operator") ? "critical" : "warning";
	ADD_FIELDS(out, event, "reason", "attempt", "rule", "suggestion", "actor");
}

static void announce_detection(struct announcement *out, const json_t *event)
{
	out->title = "CorpoClaw detected something in a sandbox";
	out->summary = xasprintf(
		"CorpoClaw detected %s in sandbox %s (%s): %s", json_member_text(event, "detector"),
		json_member_text(event, "sandbox"), json_member_text(event, "response"),
		json_member_text(event, "explanation"));
	out->class = "detector";
	out->severity = strcmp(json_member_text(event, "response"), "alert") ? "error" : "warning";
	ADD_FIELDS(out, event, "detector", "response", "explanation", "rule", "approval_id");
}

static void announce_approval(struct announcement *out, const json_t *event)
{
	const char *id = json_member_text(event, "approval_id");

	out->ends = strcmp(json_member_text(event, "state"), "pending") != 0;
	out->title = out->ends ? "A sandbox no longer waits for approval"
	                       : "A sandbox waits for approval";
	out->summary =
		xasprintf("CorpoClaw: a %s of sandbox %s waits for approval as %s",
	                  json_member_text(event, "kind"), json_member_text(event, "sandbox"), id);
	out->class = "kind";
	out->severity = "warning";
	out->key = xasprintf("%s/%s", json_member_text(event, "sandbox"), id);
	ADD_FIELDS(out, event, "approval_id", "state", "actor", "kind");
	if (!out->ends)
		json_object_set_new(out->fields, "to_answer",
		                    json_sprintf("corpoclaw approve [--deny] %s", id));
	if (!out->ends && (strlen(json_member_text(event, "subject")) > WORDS_SHOWN_MAX ||
	                   strlen(json_member_text(event, "detail")) > WORDS_SHOWN_MAX))
		json_object_set_new(out->fields, "warning",
		                    json_sprintf("this message may hold only its start; read all "
		                                 "with corpoclaw approve --show %s",
		                                 id));
	ADD_FIELDS(out, event, "subject", out->ends ? NULL : "detail");
}

bool announcement_is_due(const Corpoclaw__Event *event)
{
	return event->type_case == CORPOCLAW__EVENT__TYPE_KILL ||
	       event->type_case == CORPOCLAW__EVENT__TYPE_APPROVAL ||
	       event->type_case == CORPOCLAW__EVENT__TYPE_DETECTION;
}

struct announcement announcement_of(struct parcel *parcel)
{
	json_auto_t *event = parcel_to_json(parcel);
	struct announcement out = { .fields = json_object() };

	if (parcel_event(parcel)->type_case == CORPOCLAW__EVENT__TYPE_APPROVAL)
		announce_approval(&out, event);
	else if (parcel_event(parcel)->type_case == CORPOCLAW__EVENT__TYPE_DETECTION)
		announce_detection(&out, event);
	else
		announce_kill(&out, event);
	ADD_FIELDS(&out, event, "sandbox", "tenant", "user", "task", "namespace", "pod", "node",
	           "time", "id");
	out.key = out.key ?: xstrdup(parcel->id.text);
	return out;
}

void announcement_free(struct announcement *announcement)
{
	free(announcement->summary);
	free(announcement->key);
	json_decref(announcement->fields);
}
