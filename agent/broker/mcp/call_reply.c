/* SPDX-License-Identifier: Apache-2.0 */
/* What comes back from the server. */
#include "agent/broker/mcp/call.h"
#include "agent/broker/mcp/veil.h"
#include "agent/broker/proxy/secrets.h"
#include "base/alloc.h"
#include "base/json.h"

#define STATES_MAX 1024
#define ASKED_MAX 16
#define EXCERPT_MARGIN 400 /* of `max_result`, for the words around an excerpt */

static size_t size_of(const json_t *value)
{
	_cleanup_buffer_ struct buffer text = {};

	json_write(&text, value);
	return text.size;
}

static size_t limit_of(const struct call *call)
{
	return call->terms ? call->terms->max_result : TOOL_RESULT_MAX;
}

static void veil(struct call *call, const Terms__ToolServer *server, json_t *object)
{
	call->redacted |= veil_object(&(struct veil){ server, call->terms, secrets_mask }, object);
}

/* A pinned definition has been read by the policy's author, and stays as it is. */
static void veil_reply(struct call *call, const Terms__ToolServer *server, json_t *body)
{
	bool is_list = rpc_is(call->request, "tools/list") &&
	               body == json_object_get(call->leg.response, "result");
	json_t *tools = is_list ? json_incref(json_object_get(body, "tools")) : NULL;

	if (tools)
		json_object_del(body, "tools");
	veil(call, server, body);
	if (tools)
		json_object_set_new(body, "tools", tools);
}

static bool token_shows(void *context, const Terms__Tool *tool)
{
	const struct call *call = context;

	return !gateway_objection(gateway_route(call->gateway, call->caller.port),
	                          call->caller.token, tool->name, tool_effect_name(tool->effect));
}

static void note_change(void *context, const Terms__Tool *tool, const char *hash)
{
	struct call *call = context;

	gateway_log_change(call->gateway, call, tool, hash);
}

static void remember_state(struct gateway *gateway, const json_t *state)
{
	if (json_object_size(gateway->states) >= STATES_MAX)
		json_object_del(gateway->states,
		                json_object_iter_key(json_object_iter(gateway->states)));
	json_object_set_new(gateway->states, json_hash(state).text, json_true());
}

/* The model has to learn that the call did run, and can often use the start of its text. */
static json_t *in_place_of(const struct call *call, const json_t *body, size_t size)
{
	const json_t *first = json_array_get(json_object_get(body, "content"), 0);
	const char *text = json_member_text(first, "text");
	size_t room = limit_of(call) - MIN(limit_of(call), EXCERPT_MARGIN), length = 0;
	json_t *words = rpc_words("the call has run, but its result of %zu bytes is over the limit "
	                          "of %zu; ask for less",
	                          size, limit_of(call));
	json_t *response;

	if (!call->tool)
		return rpc_error(call_id(call), RPC_INTERNAL_ERROR, words);
	response = rpc_tool_error(call_id(call), call_is_stateless(call), words);
	for (size_t used = 0; text[length]; length++) {
		used += (unsigned char)text[length] < ' ' ? 6 : 1 + !!strchr("\"\\", text[length]);
		if (used > room)
			break;
	}
	while ((text[length] & 0xc0) == 0x80)
		length--;
	if (length)
		json_array_append_new(
			json_object_get(json_object_get(response, "result"), "content"),
			json_pack("{ss, ss%}", "type", "text", "text", text, length));
	return response;
}

/* The server knows a subscription by the gateway's id. */
static void rename_subscription(const struct call *call, json_t *body)
{
	json_t *meta = json_object_get(body, "_meta");

	if (json_object_get(meta, META_SUBSCRIPTION))
		json_object_set(meta, META_SUBSCRIPTION, call_id(call));
}

static void call_fail(struct call *call)
{
	const char *why = call->leg.failure ?: "the server has not answered in time";
	bool may_have_run = call->tool && call->stage == STAGE_SENT && !call->leg.unsent;
	/* What follows a line break is for the log alone. */
	json_t *words = rpc_words("%.*s%s", (int)strcspn(why, "\n"), why,
	                          may_have_run ? "; the call may have run" : "");

	call_end(call, rpc_error(call_id(call), RPC_INTERNAL_ERROR, words),
	         (struct verdict){ .outcome = "failed", .detail = why });
}

static const char *outcome_of(const json_t *result)
{
	if (!result)
		return "protocol_error";
	if (json_is_word(json_object_get(result, "resultType"), "input_required"))
		return "input_required";
	return json_is_true(json_object_get(result, "isError")) ? "tool_error" : "ok";
}

static void pass_response(struct call *call, const Terms__ToolServer *server)
{
	json_t *result = json_object_get(call->leg.response, "result");
	json_t *body = result ?: json_object_get(call->leg.response, "error"), *response;
	const struct listing listing = { token_shows, note_change, call };
	struct verdict verdict = { .outcome = outcome_of(result) };
	/* The server has turned the request away at its door, or wants it again with more. */
	bool has_run = call->stage == STAGE_SENT && !call->leg.unsent &&
	               strcmp(verdict.outcome, "input_required") != 0;
	struct error err;

	if (result && vet_result(server, rpc_method(call->request), result, &listing, &err) < 0) {
		call_settle_key(call, NULL, has_run);
		return call_refuse(call, 0, "method", "%s", err.message);
	}
	veil_reply(call, server, body);
	rename_subscription(call, body);
	if (json_is_string(json_object_get(result, "requestState")))
		remember_state(call->gateway, json_object_get(result, "requestState"));
	if (!result)
		verdict.code = (int)json_integer_value(json_object_get(body, "code"));
	if (size_of(body) > limit_of(call) && call->stage == STAGE_SENT) {
		response = in_place_of(call, body, size_of(body));
		verdict.outcome = "too_large";
	} else {
		response = json_pack("{ss, sO?, sO}", "jsonrpc", "2.0", "id", call_id(call),
		                     result ? "result" : "error", body);
	}
	call_settle_key(call, response, has_run);
	call_end(call, response, verdict);
}

void call_take_response(struct call *call)
{
	const struct route *route = gateway_route(call->gateway, call->caller.port);

	if (!route && !call->leg.failure)
		call->leg.failure = xstrdup("this sandbox may no longer reach the server");
	if (call->leg.denial)
		call_refuse(call, 0, call->leg.denial, "%s", call->leg.failure);
	else if (call->leg.open || call->leg.failure)
		call_fail(call);
	else if (call->leg.response)
		pass_response(call, route->terms->mcp);
	else
		call_end(call, NULL, (struct verdict){ .outcome = "ok" });
}

/* NULL if the client is not to see it. */
static json_t *vet_for_client(struct call *call, const json_t *message)
{
	const struct route *route = gateway_route(call->gateway, call->caller.port);
	json_t *params = json_object_get(message, "params"), *id = json_object_get(message, "id");
	json_t *token = rpc_meta(call->request, "progressToken"), *passed;
	bool progress = rpc_is(message, "notifications/progress");

	if (!route || call->stage != STAGE_SENT || !call->caller.deliver ||
	    !vet_passes(route->terms->mcp, message) || (progress && !token) ||
	    (id && json_array_size(call->asked) >= ASKED_MAX))
		return NULL;
	veil(call, route->terms->mcp, params);
	if (params && size_of(params) > limit_of(call))
		return NULL;
	if (progress)
		json_object_set(params, "progressToken", token);
	rename_subscription(call, params);
	passed = rpc_call(rpc_method(message), json_is_object(params) ? json_incref(params) : NULL);
	if (id) {
		call->asked = call->asked ?: json_array();
		json_array_append(call->asked, id);
		json_object_set(passed, "id", id);
	}
	return passed;
}

void call_hear(struct gateway *gateway, struct call *call, json_t *message)
{
	json_auto_t *passed = call ? vet_for_client(call, message) : NULL;
	json_t *id = json_object_get(message, "id");

	if (passed)
		call_tell(call, passed);
	else if (id && rpc_is(message, "ping"))
		leg_tell(gateway, call, rpc_result(id, json_object()));
	else if (id)
		leg_tell(gateway, call,
		         rpc_error(id, RPC_NO_SUCH_METHOD,
		                   rpc_words("'%.80s' does not reach the client",
		                             rpc_method(message))));
}
