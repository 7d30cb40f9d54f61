/* SPDX-License-Identifier: Apache-2.0 */
/* One message to the server, by either transport. */
#include "agent/broker/mcp/call.h"
#include "base/alloc.h"

#define LISTING_PATIENCE_MS 60000

/* A client's ids would clash with another's, and are text that no schema has seen. */
static json_t *with_own_id(struct call *call, const json_t *message)
{
	static json_int_t last_id;
	json_t *copy = json_copy((json_t *)message), *params, *meta;

	if (rpc_kind(call->message) != RPC_REQUEST)
		return copy;
	call->leg.id = ++last_id;
	json_object_set_new(copy, "id", json_integer(call->leg.id));
	if (rpc_meta(message, "progressToken")) {
		params = json_copy(json_object_get(message, "params"));
		meta = json_copy(rpc_param(message, "_meta"));
		json_object_set_new(meta, "progressToken", json_integer(call->leg.id));
		json_object_set_new(params, "_meta", meta);
		json_object_set_new(copy, "params", params);
	}
	return copy;
}

void leg_start(struct call *call, const json_t *message, const json_t *input_schema,
               void (*then)(struct call *call))
{
	struct route *route = gateway_route(call->gateway, call->caller.port);
	json_auto_t *own = with_own_id(call, message);

	call->leg.open = true;
	call->leg.unsent = false;
	call->then = then;
	if (call->stage == STAGE_LISTING)
		call_later(call, LISTING_PATIENCE_MS, then);
	if (call->is_stdio)
		pipes_start(call, route, own);
	else
		http_leg_start(call, route, own, input_schema);
}

void leg_end(struct call *call, json_t *response, const char *failure)
{
	call->leg.open = false;
	call->leg.response = response;
	call->leg.failure = failure ? xstrdup(failure) : NULL;
	http_leg_leave(call);
	call_later(call, 0, call->then);
}

void leg_tell(struct gateway *gateway, const struct call *call, json_t *message)
{
	struct route *route = call ? gateway_route(gateway, call->caller.port) : NULL;

	if (call && !call->is_stdio) {
		if (route)
			http_leg_tell(route, &call->caller, message);
	} else if (gateway->pipes) {
		pipes_tell(gateway->pipes, message);
	}
	json_decref(message);
}

void leg_stop(struct call *call)
{
	struct leg *leg = &call->leg;

	/* From 2026-07-28 on, closing the HTTP request says it. */
	if (leg->open && leg->id && !rpc_is(call->message, "initialize") &&
	    (call->is_stdio || !call_is_stateless(call)))
		leg_tell(call->gateway, call,
		         rpc_call("notifications/cancelled",
		                  json_pack("{sI}", "requestId", leg->id)));
	http_leg_leave(call);
	json_decref(leg->response);
	free(leg->failure);
	free(leg->session);
	*leg = (struct leg){ .unsent = leg->unsent };
	loop_timer_stop(&call->timer);
}
