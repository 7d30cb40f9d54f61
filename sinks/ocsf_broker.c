/* SPDX-License-Identifier: Apache-2.0 */
#include "sinks/ocsf_broker.h"

#include "base/clock.h"
#include "sinks/ocsf_parts.h"

void ocsf_map_request(struct ocsf_draft *draft)
{
	static const struct ocsf_activity methods[] = {
		{ "CONNECT", 1, "Connect" }, { "DELETE", 2, "Delete" },
		{ "GET", 3, "Get" },         { "HEAD", 4, "Head" },
		{ "OPTIONS", 5, "Options" }, { "POST", 6, "Post" },
		{ "PUT", 7, "Put" },         { "TRACE", 8, "Trace" },
		{ "PATCH", 9, "Patch" },     {},
	};

	/* OCSF's own field for the method takes only the methods that it lists. */
	ocsf_map_activity(draft, "method", methods);
	ocsf_put(draft, "src_endpoint.uid", ocsf_sandbox_id(draft));
	if (*ocsf_text(draft, "name")) {
		ocsf_move(draft, "name", "dst_endpoint.hostname");
		ocsf_put(draft, "dst_endpoint.port", ocsf_take_port(draft, "port"));
	}
	ocsf_put(draft, "http_request.url.path", ocsf_take_text(draft, "path"));
	if (json_integer_value(json_object_get(draft->rest, "status")))
		ocsf_move(draft, "status", "http_response.code");
	ocsf_move(draft, "bytes_sent", "traffic.bytes_out");
	ocsf_move(draft, "bytes_received", "traffic.bytes_in");
	ocsf_move(draft, "detail", "message");
	ocsf_map_duration(draft);
}

void ocsf_map_tool(struct ocsf_draft *draft)
{
	static const struct ocsf_activity effects[] = {
		{ "read", 2, "Read" },
		{ "write", 3, "Update" },
		{},
	};
	json_int_t latency_ns = json_integer_value(json_object_get(draft->rest, "latency_ns"));

	ocsf_map_activity(draft, "effect", effects);
	ocsf_put(draft, "src_endpoint.uid", ocsf_sandbox_id(draft));
	ocsf_put(draft, "api.operation", ocsf_take_text(draft, "tool"));
	ocsf_move(draft, "server", "api.service.name");
	ocsf_move(draft, "call_id", "api.request.uid");
	ocsf_put(draft, "duration", json_integer(latency_ns / (json_int_t)NS_PER_MS));
}

void ocsf_map_approval(struct ocsf_draft *draft)
{
	static const struct ocsf_activity states[] = { { "pending", 1, "Create" }, {} };

	ocsf_map_activity(draft, "state", states);
	ocsf_put(draft, "entity.uid", ocsf_take_text(draft, "approval_id"));
	ocsf_put_enum(draft, "entity.type", OCSF_OTHER, "Approval");
	ocsf_move(draft, "subject", "entity.name");
	ocsf_move(draft, "detail", "message");
}

void ocsf_map_credential(struct ocsf_draft *draft)
{
	static const struct ocsf_activity actions[] = {
		{ "issue", 1, "Create" },
		{ "load", 2, "Read" },
		{ "refresh", 3, "Update" },
		{ "revoke", 11, "Deactivate" },
		{},
	};

	ocsf_map_activity(draft, "action", actions);
	ocsf_put(draft, "entity.uid", ocsf_take_text(draft, "subject"));
	ocsf_put_enum(draft, "entity.type", OCSF_OTHER,
	              *ocsf_text(draft, "kind") ? ocsf_text(draft, "kind") : "Other");
	ocsf_move(draft, "detail", "message");
}
