/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/detect/learn.h"

#include "base/alloc.h"
#include "base/json.h"
#include "base/message.h"
#include "base/strings.h"
#include "policy-compiler/baseline.h"

static const char *flaw_in(const struct lesson *lesson, const Corpoclaw__Event *event)
{
	switch (event->type_case) {
	case CORPOCLAW__EVENT__TYPE_DETECTION:
		return "flagged by a detector";
	case CORPOCLAW__EVENT__TYPE_KILL:
		return "killed";
	case CORPOCLAW__EVENT__TYPE_LOSS:
		return "with lost events";
	case CORPOCLAW__EVENT__TYPE_STOP:
		return strcmp(event->stop->reason, "exit") ? "not ended by its command" : NULL;
	case CORPOCLAW__EVENT__TYPE_EXEC:
		if (json_object_size(lesson->launches) >= BASELINE_ENTRIES_MAX)
			return "with too many different launches";
		return event->exec->path.len ? NULL : "with erased events";
	default:
		return NULL;
	}
}

void lesson_see(struct lesson *lesson, const Corpoclaw__Event *event)
{
	uint64_t growth;

	lesson->flaw = lesson->flaw ?: flaw_in(lesson, event);
	if (lesson->flaw)
		return;
	lesson->launches = lesson->launches ?: json_object();
	if (event->type_case == CORPOCLAW__EVENT__TYPE_START && !lesson->workspace)
		lesson->workspace = message_text(event->start->workspace);
	if (event->type_case == CORPOCLAW__EVENT__TYPE_EXEC)
		json_object_set_new(lesson->launches,
		                    sign_launch(event->exec, lesson->workspace ?: "").text,
		                    json_true());
	totals_see(&lesson->totals, event, &growth);
}

void lesson_free(struct lesson *lesson)
{
	free(lesson->workspace);
	totals_free(&lesson->totals);
	json_decref(lesson->launches);
}

int learning_add(struct learning *learning, const struct lesson *lesson)
{
	learning->sent = learning->sent ?: json_object();
	learning->launches = learning->launches ?: json_object();
	learning->runs++;
	json_object_update(learning->launches, lesson->launches);
	for (size_t i = 0; i < lesson->totals.count; i++) {
		const struct total *total = lesson->totals.all[i];
		json_int_t bytes = (json_int_t)MIN(total->bytes, UINT64_C(1) << 53);

		if (bytes >
		    json_integer_value(json_object_get(learning->sent, total->destination.text)))
			json_object_set_new(learning->sent, total->destination.text,
			                    json_integer(bytes));
	}
	return MAX(json_object_size(learning->sent), json_object_size(learning->launches)) >
	                       BASELINE_ENTRIES_MAX
	               ? -E2BIG
	               : 0;
}

json_t *learning_to_json(const struct learning *learning)
{
	_cleanup_free_ const char **destinations = json_sorted_keys(learning->sent);
	_cleanup_free_ const char **launches = json_sorted_keys(learning->launches);
	json_t *sent = json_object(), *list = json_array();

	for (const char **key = destinations; *key; key++)
		json_object_set(sent, *key, json_object_get(learning->sent, *key));
	for (const char **key = launches; *key; key++)
		json_array_append_new(list, json_string(*key));
	return json_pack("{si sI so so}", "baseline", BASELINE_VERSION, "runs",
	                 (json_int_t)learning->runs, "sent", sent, "launches", list);
}

/* Neither kind of key has a character that needs an escape between quotes. */
void learning_to_yaml(const struct learning *learning, struct buffer *out)
{
	_cleanup_free_ const char **destinations = json_sorted_keys(learning->sent);
	_cleanup_free_ const char **launches = json_sorted_keys(learning->launches);

	buffer_printf(out, "baseline: %d\nruns: %llu\nsent: # the most bytes that one run sent\n",
	              BASELINE_VERSION, (unsigned long long)learning->runs);
	for (const char **key = destinations; *key; key++)
		buffer_printf(out, "  \"%s\": %lld\n", *key,
		              json_integer_value(json_object_get(learning->sent, *key)));
	buffer_printf(out, "launches: # parent > program, with # for a number\n");
	for (const char **key = launches; *key; key++)
		buffer_printf(out, "  - \"%s\"\n", *key);
}

void learning_free(struct learning *learning)
{
	json_decref(learning->sent);
	json_decref(learning->launches);
}
