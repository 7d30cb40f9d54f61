/* SPDX-License-Identifier: Apache-2.0 */
#include "sinks/fleet_node.h"

#include "evidence/event_time.h"

static const char *const finding_names[FINDING_KINDS] = {
	[FINDING_FORKED] = "forked", [FINDING_WIPED] = "wiped",     [FINDING_GAP] = "gap",
	[FINDING_FORGED] = "forged", [FINDING_TANGLED] = "tangled", [FINDING_SILENT] = "silent",
};

json_t *fleet_json_number(uint64_t number)
{
	return json_integer((json_int_t)MIN(number, (uint64_t)INT64_MAX));
}

void node_find(struct node *node, enum finding_kind kind, const char *topic, uint64_t record,
               const struct place *place, const char *format, ...)
{
	json_t *finding;
	va_list arguments;

	if (node->findings[kind])
		return;
	va_start(arguments, format);
	finding = json_pack("{ss so ss*}", "kind", finding_names[kind], "message",
	                    json_vsprintf(format, arguments), "topic", topic);
	va_end(arguments);
	if (record)
		json_object_set_new(finding, "record", fleet_json_number(record));
	if (place) {
		json_object_set_new(finding, "partition", json_integer(place->partition));
		json_object_set_new(finding, "offset", json_integer(place->offset));
	}
	node->findings[kind] = finding;
}

void node_judge_silence(struct node *node, const char *topic, uint64_t signed_ns,
                        const struct fleet_rules *rules)
{
	uint64_t early = MIN(signed_ns, rules->now_ns), late = MAX(signed_ns, rules->now_ns);

	if (signed_ns && rules->max_silence_ns && late - early > rules->max_silence_ns)
		node_find(node, FINDING_SILENT, topic, 0, NULL, "its last checkpoint is of %s%s",
		          event_time_format(signed_ns, 3).text,
		          late > rules->now_ns ? ", which is yet to come" : "");
	node->signed_ns = MAX(node->signed_ns, signed_ns);
}

json_t *node_report(struct node *node)
{
	json_t *findings = json_array();
	const char *status = NULL;

	if (!node->signed_ns)
		node_find(node, FINDING_SILENT, NULL, 0, NULL,
		          "there is no checkpoint of its records that its key signed");
	for (size_t kind = 0; kind < FINDING_KINDS; kind++)
		if (node->findings[kind]) {
			status = status ?: finding_names[kind];
			json_array_append(findings, node->findings[kind]);
		}
	return json_pack("{ss ss ss? so sO}", "node", node_keys_name(&node->keys), "status",
	                 status ?: "ok", "last_checkpoint",
	                 node->signed_ns ? event_time_format(node->signed_ns, 9).text : NULL,
	                 "findings", findings, "chains", node->chains);
}

void node_reading_free(struct node_reading *reading)
{
	strands_free(&reading->strands);
	free(reading->tenant);
	*reading = (struct node_reading){};
}

void node_free(struct node *node)
{
	for (size_t kind = 0; kind < FINDING_KINDS; kind++)
		json_decref(node->findings[kind]);
	json_decref(node->chains);
	node_reading_free(&node->reading);
	node_keys_free(&node->keys);
}
