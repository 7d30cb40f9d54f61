/* SPDX-License-Identifier: Apache-2.0 */
/*
 * The checks of a tool's call. Nothing says that a server announces a change, so the definition is
 * fetched for each call; and after any wait every check is made again, against the plan of then.
 */
#include "agent/broker/mcp/call.h"
#include "base/alloc.h"
#include "base/clock.h"
#include "base/message.h"
#include "policy-compiler/json/schema.h"

#define PAGES_MAX 64
#define SHOWN_MAX (32U << 10) /* what a question to a person holds */

static void take_page(struct call *call);

static bool arguments_fit(struct call *call, const json_t *schema, const char *whose)
{
	struct error err;

	if (schema_validate(schema, rpc_param(call->request, "arguments"), &err) == 0)
		return true;
	call_refuse(call, 0, "arguments", "the arguments do not fit %s schema: %s", whose,
	            err.message);
	return false;
}

/* False if the call has ended. */
static bool policy_allows(struct call *call)
{
	const struct route *route = call_route(call);
	const Terms__Tool *tool = route ? tools_find(route->terms->mcp, call->tool) : NULL;
	const char *objection;

	if (route && !tool)
		call_refuse(call, 0, "unlisted_tool", "the policy does not list the tool '%.128s'",
		            call->tool);
	if (!tool)
		return false;
	objection = gateway_objection(route, call->caller.token, tool->name,
	                              tool_effect_name(tool->effect));
	message_freep((void *)&call->terms);
	call->terms = message_copy(&tool->base);
	call->terms->approve |= call_is_marked(call, route);
	if (objection) {
		call_refuse(call, 0, "token_scope", "the token does not allow '%s': %s", tool->name,
		            objection);
		return false;
	}
	for (size_t i = 0; i < tool->n_schemas; i++) {
		json_auto_t *schema = json_read(tool->schemas[i], strlen(tool->schemas[i]), NULL);

		if (!arguments_fit(call, schema, "the policy's"))
			return false;
	}
	return true;
}

static void ask_for_page(struct call *call, json_t *cursor)
{
	json_auto_t *meta = json_object(), *request = NULL;

	json_copy_member(meta, rpc_param(call->request, "_meta"), META_VERSION);
	json_copy_member(meta, rpc_param(call->request, "_meta"), META_CAPABILITIES);
	json_copy_member(meta, rpc_param(call->request, "_meta"), META_CLIENT);
	request = rpc_call("tools/list", json_pack("{sO*, sO*}", "cursor", cursor, "_meta",
	                                           json_object_size(meta) ? meta : NULL));
	call->stage = STAGE_LISTING;
	call->pages = cursor ? call->pages + 1 : 1;
	leg_start(call, request, NULL, take_page);
}

/* A client shows this, and may restart its own clock. */
static void tell_of_wait(struct call *call)
{
	json_t *token = rpc_meta(call->request, "progressToken");
	json_auto_t *progress = NULL;

	if (!token)
		return;
	progress = rpc_call(
		"notifications/progress",
		json_pack("{sO, si, so}", "progressToken", token, "progress", 0, "message",
	                  rpc_words("waiting for `corpoclaw approve %s`", call->approval_id)));
	call_tell(call, progress);
}

static void on_answer(void *context, Broker__Fate fate, const char *approval_id)
{
	struct call *call = context;

	free(call->approval_id);
	call->approval_id = xstrdup(approval_id ?: "");
	if (fate == BROKER__FATE__FATE_PENDING) {
		call_log(call, NULL);
		tell_of_wait(call);
	} else if (fate == BROKER__FATE__FATE_APPROVED) {
		call->approved = true;
		call_later(call, 0, call_check_tool);
	} else if (fate == BROKER__FATE__FATE_EXPIRED) {
		call_refuse(call, 0, "not_approved", "nobody approved the call in time");
	} else {
		call_refuse(call, 0, "not_approved", "the call was not approved");
	}
}

static void ask_person(struct call *call)
{
	_cleanup_free_ char *subject = xasprintf("%s on %s (%s)", call->tool, call->gateway->name,
	                                         tool_effect_name(call->terms->effect));
	json_t *answers = rpc_param(call->request, "inputResponses");
	_cleanup_buffer_ struct buffer shown = {};

	json_write(&shown, rpc_param(call->request, "arguments"));
	if (answers) {
		buffer_printf(&shown, " with the input ");
		json_write(&shown, answers);
	}
	if (shown.size > SHOWN_MAX)
		return call_refuse(call, 0, "arguments",
		                   "a person must read the arguments, and they are over %u KiB",
		                   SHOWN_MAX >> 10);
	call->stage = STAGE_ASKING;
	call->question = (struct question){ .answered = on_answer, .context = call };
	monitor_ask(&call->question, "tool", subject, shown.data);
}

static void take_definition(struct call *call, const json_t *definition)
{
	const json_t *schema = json_object_get(definition, "inputSchema") ?: json_true();
	struct schema_fault fault;

	if (!schema_is_sound(schema, false, &fault))
		return call_refuse(call, 0, "arguments",
		                   "the tool's inputSchema cannot be checked: %s",
		                   fault.why.message);
	if (!arguments_fit(call, schema, "the tool's"))
		return;
	if (call->terms->approve && !call->approved)
		return ask_person(call);
	call_send(call, schema);
}

static void take_page(struct call *call)
{
	json_auto_t *page = json_incref(json_object_get(call->leg.response, "result"));
	json_t *cursor = json_object_get(page, "nextCursor"), *definition;
	struct json_hash seen;
	int r;

	if (!page)
		return call_take_response(call);
	leg_stop(call);
	if (!policy_allows(call))
		return;
	r = vet_find_definition(call->terms, page, &definition, &seen);
	if (!r)
		take_definition(call, definition);
	else if (r == -EPERM)
		call_refuse(
			call, 0, "changed_tool",
			"the definition of '%s' is not the one that the policy pins; it is now %s",
			call->tool, seen.text);
	else if (json_string_length(cursor) && call->pages < PAGES_MAX)
		ask_for_page(call, cursor);
	else
		call_refuse(call, 0, "missing_tool", "the server does not offer '%s'", call->tool);
}

static void ask_for_first_page(struct call *call)
{
	ask_for_page(call, NULL);
}

void call_check_tool(struct call *call)
{
	uint64_t wait_s = 0;

	if (!policy_allows(call) || !call_claim_key(call))
		return;
	if (!call->paid)
		wait_s = gateway_take_rate(call->gateway, call->terms, clock_ns(CLOCK_MONOTONIC));
	if (wait_s)
		return call_refuse(call, 0, "rate", "'%s' is called too often; try again in %llu s",
		                   call->tool, (unsigned long long)wait_s);
	call->paid = true;
	call_bring_labels(call, ask_for_first_page);
}
