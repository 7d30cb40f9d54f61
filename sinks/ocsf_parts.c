/* SPDX-License-Identifier: Apache-2.0 */
#include "sinks/ocsf_parts.h"

#include <string.h>

#include "base/clock.h"

#define PORT_MAX 65535

void ocsf_map_activity(struct ocsf_draft *draft, const char *field,
                       const struct ocsf_activity *known)
{
	const char *word = ocsf_text(draft, field);

	while (known->word && strcmp(known->word, word) != 0)
		known++;
	if (known->word)
		ocsf_put_activity(draft, known->id, known->caption);
	else if (*word)
		ocsf_put_activity(draft, OCSF_OTHER, word);
}

json_t *ocsf_sandbox_id(const struct ocsf_draft *draft)
{
	const json_t *container =
		json_object_get(json_object_get(draft->out, "device"), "container");

	return json_incref(json_object_get(container, "uid")) ?: json_string("");
}

json_t *ocsf_process_of(const json_t *flat)
{
	json_t *pid = json_object_get(flat, "pid"), *name = json_object_get(flat, "name");

	return pid ? json_pack("{sO sO s{sO}}", "pid", pid, "name", name, "parent_process", "pid",
	                       json_object_get(flat, "parent_pid"))
	           : NULL;
}

void ocsf_map_process(struct ocsf_draft *draft, const char *path)
{
	json_auto_t *flat = ocsf_take(draft, "process");

	ocsf_put(draft, path, ocsf_process_of(flat));
}

void ocsf_map_duration(struct ocsf_draft *draft)
{
	json_int_t ns = json_integer_value(json_object_get(draft->rest, "duration_ns"));

	if (ns)
		ocsf_put(draft, "duration", json_integer(ns / (json_int_t)NS_PER_MS));
}

json_t *ocsf_take_port(struct ocsf_draft *draft, const char *field)
{
	if (json_integer_value(json_object_get(draft->rest, field)) > PORT_MAX)
		return NULL;
	return ocsf_take(draft, field);
}

json_t *ocsf_take_text(struct ocsf_draft *draft, const char *field)
{
	return ocsf_take(draft, field) ?: json_string("");
}
