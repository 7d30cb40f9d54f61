/* SPDX-License-Identifier: Apache-2.0 */
/* A JSON Schema that is written in YAML. */
#include <string.h>

#include "policy-compiler/json/schema.h"
#include "policy-compiler/node.h"
#include "policy-compiler/tools.h"

static json_t *json_of_scalar(const struct node *node)
{
	json_t *number;

	if (!node->plain)
		return json_string(node->text);
	if (node->null)
		return json_null();
	if (!strcasecmp(node->text, "true") || !strcasecmp(node->text, "false"))
		return json_boolean(!strcasecmp(node->text, "true"));
	number = json_read(node->text, strlen(node->text), NULL);
	if (json_is_number(number))
		return number;
	json_decref(number);
	return json_string(node->text);
}

/* `room` ends the work on a schema that aliases have blown up. */
static json_t *json_of_node(const struct node *node, long *room)
{
	json_t *value;

	*room -= 1 + (node->kind == NODE_SCALAR ? (long)strlen(node->text) : 0);
	if (node->kind == NODE_SCALAR)
		return json_of_scalar(node);
	value = node->kind == NODE_LIST ? json_array() : json_object();
	for (size_t i = 0; i < node->count && *room >= 0; i++) {
		if (node->kind == NODE_LIST)
			json_array_append_new(value, json_of_node(node->items[i], room));
		else
			json_object_set_new(value, node->pairs[i].key->text,
			                    json_of_node(node->pairs[i].value, room));
	}
	return value;
}

/* Where `wanted` was written. Jansson has one true, one false and one null, so those are lost. */
static const struct node *find_node(const struct node *node, const json_t *value,
                                    const json_t *wanted)
{
	const struct node *found = value == wanted ? node : NULL;

	for (size_t i = 0; !found && node->kind == NODE_LIST && i < node->count; i++)
		found = find_node(node->items[i], json_array_get(value, i), wanted);
	for (size_t i = 0; !found && node->kind == NODE_MAPPING && i < node->count; i++)
		found = find_node(node->pairs[i].value,
		                  json_object_get(value, node->pairs[i].key->text), wanted);
	return found;
}

char *node_json_schema(struct draft *draft, const struct node *node)
{
	long room = TOOL_SCHEMA_MAX;
	json_auto_t *schema = json_of_node(node, &room);
	_cleanup_buffer_ struct buffer text = {};
	struct schema_fault fault;

	json_write_canonical(&text, schema);
	if (room < 0 || text.size > TOOL_SCHEMA_MAX) {
		draft_fail(draft, &node->place, "'arguments' is over the limit of %d bytes",
		           TOOL_SCHEMA_MAX);
	} else if (!schema_is_sound(schema, true, &fault)) {
		bool shared = json_is_boolean(fault.where) || json_is_null(fault.where);

		draft_fail(draft, &(shared ? node : find_node(node, schema, fault.where))->place,
		           "in 'arguments': %s", fault.why.message);
	}
	return arena_string(draft->kept, text.data);
}
