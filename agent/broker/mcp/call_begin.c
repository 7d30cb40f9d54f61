/* SPDX-License-Identifier: Apache-2.0 */
/* The checks of every message from a client. */
#include "agent/broker/mcp/call.h"
#include "agent/broker/mcp/mirror.h"

static bool is_sibling(const struct call *call, const struct call *other)
{
	return other != call && other->caller.deliver &&
	       !strcmp(other->caller.client, call->caller.client);
}

static void cancel_other(struct call *call)
{
	struct call *other;

	TAILQ_FOREACH(other, &call->gateway->calls, link) {
		struct caller caller = other->caller;

		if (!is_sibling(call, other) || rpc_kind(other->message) != RPC_REQUEST ||
		    !json_equal(call_id(other), rpc_param(call->request, "requestId")))
			continue;
		call_abandon(other);
		caller.deliver(caller.context, &(struct delivery){ .last = true, .status = 202 });
		break;
	}
	call_end(call, NULL, (struct verdict){ .outcome = "ok" });
}

/* One that answers nothing would be a way to say anything to the server. */
static void pass_response(struct call *call)
{
	struct call *other;
	struct error err;

	if (json_check_plain(call->message, &err) < 0)
		return call_refuse(call, 0, "malformed", "%s", err.message);
	TAILQ_FOREACH(other, &call->gateway->calls, link) {
		for (size_t i = 0; is_sibling(call, other) && i < json_array_size(other->asked);
		     i++) {
			if (!json_equal(json_array_get(other->asked, i), call_id(call)))
				continue;
			json_array_remove(other->asked, i);
			call->request =
				json_pack("{ss, sO}", "jsonrpc", "2.0", "id", call_id(call));
			json_copy_member(call->request, call->message, "result");
			json_copy_member(call->request, call->message, "error");
			return call_send(call, NULL);
		}
	}
	call_refuse(call, 0, "malformed", "the server has asked nothing under that id");
}

static void send_plain(struct call *call)
{
	call_send(call, NULL);
}

/* No pin covers what these fetch. */
static bool brings_labels(const Terms__ToolServer *server, const json_t *request)
{
	bool greets = rpc_is(request, "initialize") || rpc_is(request, "server/discover");

	return vet_is_extra(request) || (greets && server->instructions);
}

static void check_request(struct call *call, const struct route *route)
{
	const char *objection;
	struct error err;
	json_t *state;
	int code;

	call->request = vet_request(route->terms->mcp, call->message, &code, &err);
	if (!call->request)
		return call_refuse(call, code, code == RPC_NO_SUCH_METHOD ? "method" : "malformed",
		                   "%s", err.message);
	if (!mirror_agrees(call->message, call->caller.mirrored_method, call->caller.mirrored_name))
		return call_refuse(call, RPC_HEADER_MISMATCH, "malformed",
		                   "Mcp-Method or Mcp-Name differs from the body");
	state = rpc_param(call->request, "requestState");
	if (state && !json_object_get(call->gateway->states, json_hash(state).text))
		return call_refuse(call, RPC_INVALID_PARAMS, "malformed",
		                   "the server has given out no such 'requestState'");
	if (call->tool)
		return call_check_tool(call);
	objection = gateway_objection(
		route, call->caller.token,
		vet_is_extra(call->request) ? rpc_method(call->request) : NULL, "read");
	if (objection)
		return call_refuse(call, 0, "token_scope", "the token does not allow that: %s",
		                   objection);
	if (vet_is_extra(call->request) && call_is_marked(call, route))
		return call_refuse(call, 0, "not_approved",
		                   "the rule's 'approve' covers this, so send it over HTTPS");
	if (rpc_is(call->request, "notifications/cancelled"))
		return cancel_other(call);
	if (brings_labels(route->terms->mcp, call->request))
		return call_bring_labels(call, send_plain);
	call_send(call, NULL);
}

/* Written anew, so that no escape hides it. Its use is proof, whatever else is wrong. */
static bool carries_honeytoken(const struct call *call, const struct route *route)
{
	_cleanup_buffer_ struct buffer text = {};
	const struct needle *bait;

	if (!route->plan->honeytokens.count)
		return false;
	json_write(&text, call->message);
	bait = needles_find(&route->plan->honeytokens, text.data, text.size);
	if (bait)
		route_report_sighting(route, bait->label);
	return bait;
}

void call_begin(struct call *call)
{
	const struct route *route = call_route(call);

	if (!route)
		return;
	if (call->fault)
		return call_refuse(call, RPC_PARSE_ERROR, "malformed", "%s", call->fault);
	if (carries_honeytoken(call, route))
		return call_refuse(call, 0, "honeytoken",
		                   "the request carries a value that may not leave the sandbox");
	if (call->gateway->call_count > GATEWAY_CALLS_MAX)
		return call_refuse(call, 0, "busy", "%d requests are open", GATEWAY_CALLS_MAX);
	if (call->caller.unchecked && account_take_request(route->account, route->terms))
		return call_refuse(call, 0, "rate", "%s gets too many requests; try again later",
		                   call->gateway->name);
	switch (rpc_kind(call->message)) {
	case RPC_MALFORMED:
		return call_refuse(call, RPC_INVALID_REQUEST, "malformed",
		                   json_is_array(call->message)
		                           ? "send one message at a time"
		                           : "that is no message of JSON-RPC 2.0");
	case RPC_RESPONSE:
		return pass_response(call);
	default:
		return check_request(call, route);
	}
}
