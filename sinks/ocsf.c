/* SPDX-License-Identifier: Apache-2.0 */
/* What all classes share. Each one's own attributes are in ocsf_classes.c. */
#include "sinks/ocsf.h"

#include "base/clock.h"
#include "base/json.h"
#include "evidence/decision.h"
#include "evidence/event_json.h"
#include "sinks/ocsf_draft.h"

#define UUID_LENGTH 36

void ocsf_put(struct ocsf_draft *draft, const char *path, json_t *value)
{
	json_t *object = draft->out;

	if (!value)
		return;
	for (const char *dot; (dot = strchr(path, '.')); path = dot + 1) {
		json_t *inner = json_object_getn(object, path, dot - path);

		if (!inner)
			json_object_setn_new_nocheck(object, path, dot - path,
			                             inner = json_object());
		object = inner;
	}
	json_object_set_new_nocheck(object, path, value);
}

void ocsf_put_enum(struct ocsf_draft *draft, const char *path, int id, const char *caption)
{
	char id_path[64];

	stpcpy(stpcpy(id_path, path), "_id");
	ocsf_put(draft, id_path, json_integer(id));
	ocsf_put(draft, path, json_string(caption));
}

void ocsf_put_activity(struct ocsf_draft *draft, int id, const char *caption)
{
	json_int_t class_uid = json_integer_value(json_object_get(draft->out, "class_uid"));

	ocsf_put(draft, "activity_id", json_integer(id));
	ocsf_put(draft, "activity_name", json_string(caption));
	ocsf_put(draft, "type_uid", json_integer(class_uid * 100 + id));
}

json_t *ocsf_product(void)
{
	return json_pack("{ss ss ss}", "name", "CorpoClaw", "vendor_name", "CorpoClaw", "version",
	                 CORPOCLAW_VERSION);
}

json_t *ocsf_take(struct ocsf_draft *draft, const char *field)
{
	json_t *value = json_incref(json_object_get(draft->rest, field));

	json_object_del(draft->rest, field);
	return value;
}

const char *ocsf_text(const struct ocsf_draft *draft, const char *field)
{
	return json_member_text(draft->rest, field);
}

static bool is_empty(const json_t *value)
{
	return json_is_null(value) || (json_is_string(value) && !json_string_length(value)) ||
	       (json_is_array(value) && !json_array_size(value));
}

static void drop_empty_fields(json_t *object)
{
	const char *name;
	json_t *value;
	void *next;

	json_object_foreach_safe(object, next, name, value)
	{
		if (is_empty(value))
			json_object_del(object, name);
	}
}

static bool marks_a_hole(const char *agent_action)
{
	return !strcmp(agent_action, "repair") || !strcmp(agent_action, "gap") ||
	       !strcmp(agent_action, "reset");
}

enum ocsf_severity ocsf_severity_of(const Corpoclaw__Event *event)
{
	switch (event->type_case) {
	case CORPOCLAW__EVENT__TYPE_KILL:
		return OCSF_HIGH;
	case CORPOCLAW__EVENT__TYPE_LOSS:
		return OCSF_MEDIUM;
	case CORPOCLAW__EVENT__TYPE_DETECTION:
		return strcmp(event->detection->response, "alert") ? OCSF_HIGH : OCSF_MEDIUM;
	case CORPOCLAW__EVENT__TYPE_APPROVAL:
		return event->approval->dead_letter ? OCSF_MEDIUM : OCSF_LOW;
	case CORPOCLAW__EVENT__TYPE_AGENT:
		return marks_a_hole(event->agent->action) ? OCSF_MEDIUM : OCSF_INFORMATIONAL;
	case CORPOCLAW__EVENT__TYPE_ADMIN:
		return event->admin->refused ? OCSF_LOW : OCSF_INFORMATIONAL;
	default:
		break;
	}
	switch (event_decision(event)->verdict) {
	case CORPOCLAW__VERDICT__VERDICT_KILL:
		return OCSF_HIGH;
	case CORPOCLAW__VERDICT__VERDICT_AUDIT:
		return OCSF_MEDIUM;
	case CORPOCLAW__VERDICT__VERDICT_DENY:
		return OCSF_LOW;
	default:
		return OCSF_INFORMATIONAL;
	}
}

static void map_classification(struct ocsf_draft *draft, const struct ocsf_class *class,
                               const Corpoclaw__Event *event)
{
	static const char *const categories[] = {
		[0] = "Uncategorized",    [1] = "System Activity",
		[2] = "Findings",         [3] = "Identity & Access Management",
		[4] = "Network Activity", [6] = "Application Activity",
	};
	static const char *const severities[] = {
		[OCSF_INFORMATIONAL] = "Informational",
		[OCSF_LOW] = "Low",
		[OCSF_MEDIUM] = "Medium",
		[OCSF_HIGH] = "High",
	};
	enum ocsf_severity severity = ocsf_severity_of(event);

	ocsf_put(draft, "time", json_integer((json_int_t)(event->time_ns / NS_PER_MS)));
	ocsf_put(draft, "category_uid", json_integer(class->uid / 1000));
	ocsf_put(draft, "category_name", json_string(categories[class->uid / 1000]));
	ocsf_put(draft, "class_uid", json_integer(class->uid));
	ocsf_put(draft, "class_name", json_string(class->name));
	ocsf_put_activity(draft, 0, "Unknown");
	ocsf_put_enum(draft, "severity", severity, severities[severity]);
}

static void map_origin(struct ocsf_draft *draft)
{
	ocsf_move(draft, "id", "metadata.uid");
	ocsf_move(draft, "type", "metadata.event_code");
	ocsf_move(draft, "sequence", "metadata.sequence");
	ocsf_move(draft, "tenant", "metadata.tenant_uid");
	ocsf_move(draft, "task", "metadata.correlation_uid");
	ocsf_move(draft, "time", "metadata.original_time");
	ocsf_put(draft, "metadata.version", json_string(OCSF_VERSION));
	ocsf_put(draft, "metadata.product", ocsf_product());
	ocsf_put(draft, "metadata.profiles",
	         json_pack("[sss]", "container", "host", "security_control"));
	ocsf_put(draft, "device.hostname", ocsf_take(draft, "node") ?: json_string(""));
	ocsf_put(draft, "device.type_id", json_integer(0));
	ocsf_move(draft, "sandbox", "device.container.uid");
}

/* OCSF wants an id for each image, and a pod's is known only by its reference. */
static void map_pod(struct ocsf_draft *draft)
{
	if (!*ocsf_text(draft, "pod"))
		return;
	ocsf_put(draft, "device.container.orchestrator", json_string("Kubernetes"));
	ocsf_move(draft, "pod", "device.container.name");
	if (strlen(ocsf_text(draft, "pod_uid")) == UUID_LENGTH)
		ocsf_move(draft, "pod_uid", "device.container.pod_uuid");
	if (*ocsf_text(draft, "image")) {
		ocsf_put(draft, "device.container.image.uid",
		         json_string(ocsf_text(draft, "image")));
		ocsf_move(draft, "image", "device.container.image.name");
	}
}

static void map_decision(struct ocsf_draft *draft)
{
	static const struct {
		const char *verdict, *action, *disposition;
		int action_id, disposition_id;
	} outcomes[] = {
		{ "allow", "Allowed", "Allowed", 1, 1 },
		{ "audit", "Observed", "Detected", 3, 15 },
		{ "deny", "Denied", "Blocked", 2, 2 },
		{ "kill", "Denied", "Killed", 2, OCSF_OTHER },
	};

	for (size_t i = 0; i < ARRAY_SIZE(outcomes); i++) {
		if (strcmp(ocsf_text(draft, "verdict"), outcomes[i].verdict) != 0)
			continue;
		ocsf_put_enum(draft, "action", outcomes[i].action_id, outcomes[i].action);
		ocsf_put_enum(draft, "disposition", outcomes[i].disposition_id,
		              outcomes[i].disposition);
		json_object_del(draft->rest, "verdict");
	}
	ocsf_move(draft, "reason", "status_code");
	ocsf_move(draft, "rule", "status_detail");
}

/* Several classes need an actor, even once the person's name is erased. */
static void map_actor(struct ocsf_draft *draft, const Corpoclaw__Event *event)
{
	bool by_operator =
		event->type_case != CORPOCLAW__EVENT__TYPE_START && *ocsf_text(draft, "actor");

	ocsf_move(draft, by_operator ? "actor" : "user", "actor.user.name");
	if (!json_object_get(draft->out, "actor"))
		ocsf_put(draft, "actor.app_name",
		         json_string(*event->sandbox ? "sandbox" : "CorpoClaw"));
}

json_t *parcel_to_ocsf(struct parcel *parcel)
{
	const Corpoclaw__Event *event = parcel_event(parcel);
	const struct ocsf_class *class = ocsf_class_find(event_type_name(event));
	struct ocsf_draft draft = { parcel_to_json(parcel), json_object() };

	drop_empty_fields(draft.rest);
	map_classification(&draft, class, event);
	map_origin(&draft);
	map_pod(&draft);
	map_decision(&draft);
	if (class->map)
		class->map(&draft);
	map_actor(&draft, event);
	ocsf_put(&draft, "unmapped", draft.rest);
	return draft.out;
}
