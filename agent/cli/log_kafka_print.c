/* SPDX-License-Identifier: Apache-2.0 */
#include <string.h>

#include "agent/cli/log_kafka.h"
#include "base/json.h"
#include "base/text.h"

static long long number_at(const json_t *object, const char *name)
{
	return json_integer_value(json_object_get(object, name));
}

static void add_place(struct buffer *out, const json_t *object)
{
	if (json_object_get(object, "offset"))
		buffer_printf(out, " (%s, partition %lld, offset %lld)",
		              json_member_text(object, "topic"), number_at(object, "partition"),
		              number_at(object, "offset"));
	else if (json_object_get(object, "topic"))
		buffer_printf(out, " (%s)", json_member_text(object, "topic"));
	buffer_printf(out, "\n");
}

static void add_chain(struct buffer *out, const json_t *chain)
{
	long long first = number_at(chain, "first"), last = number_at(chain, "last"),
		  signed_to = number_at(chain, "signed");

	if (first > last)
		buffer_printf(out, "  %s: no records up to %lld", json_member_text(chain, "topic"),
		              last);
	else
		buffer_printf(out, "  %s: records %lld to %lld", json_member_text(chain, "topic"),
		              first, last);
	if (signed_to)
		buffer_printf(out, ", signed up to %lld", signed_to);
	else
		buffer_printf(out, ", none signed");
	if (number_at(chain, "repeats"))
		buffer_printf(out, ", %lld repeated", number_at(chain, "repeats"));
	if (json_is_true(json_object_get(chain, "older_deleted")))
		buffer_printf(out, "; Kafka has deleted older messages");
	buffer_printf(out, "\n");
}

static void add_node(struct buffer *out, const json_t *node)
{
	const json_t *item;
	size_t i;

	buffer_printf(out, "%s: %s", json_member_text(node, "node"),
	              json_member_text(node, "status"));
	if (*json_member_text(node, "last_checkpoint"))
		buffer_printf(out, ", last checkpoint %.19sZ",
		              json_member_text(node, "last_checkpoint"));
	buffer_printf(out, "\n");
	json_array_foreach(json_object_get(node, "findings"), i, item) {
		buffer_printf(out, "  %s: %s", json_member_text(item, "kind"),
		              json_member_text(item, "message"));
		add_place(out, item);
	}
	json_array_foreach(json_object_get(node, "chains"), i, item)
		add_chain(out, item);
}

void cli_print_fleet(const json_t *report, bool silence_was_limited)
{
	const json_t *nodes = json_object_get(report, "nodes"), *node;
	_cleanup_buffer_ struct buffer out = {}, safe = {};
	size_t i, good = 0;

	json_array_foreach(nodes, i, node) {
		add_node(&out, node);
		good += !strcmp(json_member_text(node, "status"), "ok");
	}
	if (number_at(report, "unreadable")) {
		buffer_printf(&out, "unreadable: %lld, which no sink wrote in the protobuf format",
		              number_at(report, "unreadable"));
		add_place(&out, json_object_get(report, "first_unreadable"));
	}
	buffer_printf(&out, "%s: %zu of %zu nodes are ok, in %lld messages\n",
	              json_is_true(json_object_get(report, "ok")) ? "ok" : "FAILED", good,
	              json_array_size(nodes), number_at(report, "messages"));
	if (*json_member_text(report, "hint"))
		buffer_printf(&out, "%s\n", json_member_text(report, "hint"));
	if (!silence_was_limited)
		buffer_printf(&out,
		              "To find a node that has stopped sending, add --max-silence.\n");
	text_escape_message(&safe, out.data);
	fputs(safe.data, stdout);
}
