/* SPDX-License-Identifier: Apache-2.0 */
/* A call's life. */
#include "agent/broker/mcp/call.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "base/message.h"
#include "base/text.h"

/* How long the result of a call with a key is waited for, once its caller has gone. */
#define ORPHAN_PATIENCE_MS 600000

#define CALLER_TEXTS(caller)                                                    \
	{ &(caller).client,          &(caller).session,      &(caller).version, \
	  &(caller).thread,          &(caller).traceparent,  &(caller).key,     \
	  &(caller).mirrored_method, &(caller).mirrored_name }

static void on_timer(void *context)
{
	struct call *call = context;

	call->then(call);
}

void call_later(struct call *call, uint64_t after_ms, void (*then)(struct call *call))
{
	call->then = then;
	loop_timer_stop(&call->timer);
	loop_timer_start(&call->timer, after_ms);
}

static void call_free(struct call *call)
{
	const char **texts[] = CALLER_TEXTS(call->caller);

	for (size_t i = 0; i < ARRAY_SIZE(texts); i++)
		free((char *)*texts[i]);
	gateway_hold(-(ssize_t)call->weight);
	json_decref(call->message);
	json_decref(call->request);
	json_decref(call->asked);
	message_freep((void *)&call->terms);
	free(call->fault);
	free(call->approval_id);
	free(call->rule);
	free(call);
}

/* Clients tell a server's era, and a session's end, by these. */
static unsigned int status_of(const struct call *call, const json_t *response,
                              const struct verdict *verdict)
{
	unsigned int given = call->leg.status;

	if (given == 400 || given == 404 || given == 405)
		return given;
	if (!response)
		return 202;
	if (verdict->code <= RPC_HEADER_MISMATCH && verdict->code >= RPC_UNSUPPORTED_VERSION)
		return 400;
	if (rpc_kind(call->message) != RPC_REQUEST)
		return verdict->reason ? 400 : 502;
	return verdict->code == RPC_NO_SUCH_METHOD && call_is_stateless(call) ? 404 : 200;
}

void call_end(struct call *call, json_t *response, struct verdict verdict)
{
	_cleanup_free_ char *session = TAKE_PTR(call->leg.session);
	_cleanup_free_ char *detail = xstrdup(verdict.detail ?: "");
	const struct delivery delivery = { .message = response,
		                           .last = true,
		                           .status = status_of(call, response, &verdict),
		                           .session = session,
		                           .reason = verdict.reason,
		                           .detail = detail };

	call_log(call, &verdict);
	call_settle_key(call, NULL, call->stage == STAGE_SENT && !call->leg.unsent);
	monitor_withdraw(&call->question);
	leg_stop(call);
	loop_timer_stop(&call->timer);
	TAILQ_REMOVE(&call->gateway->calls, call, link);
	call->gateway->call_count--;
	if (call->caller.deliver)
		call->caller.deliver(call->caller.context, &delivery);
	json_decref(response);
	call_free(call);
}

void call_refuse(struct call *call, int code, const char *reason, const char *format, ...)
{
	char why[sizeof(struct error)];
	va_list arguments;
	json_t *words;

	va_start(arguments, format);
	vsnprintf(why, sizeof(why), format, arguments);
	va_end(arguments);
	words = rpc_words("refused: %s", why);
	call_end(call,
	         code || !call->tool
	                 ? rpc_error(call_id(call), code ?: RPC_INVALID_REQUEST, words)
	                 : rpc_tool_error(call_id(call), call_is_stateless(call), words),
	         (struct verdict){ "refused", reason, why, code });
}

struct route *call_route(struct call *call)
{
	struct route *route = gateway_route(call->gateway, call->caller.port);

	if (!route)
		call_refuse(call, 0, "narrowed", "this sandbox may no longer reach %s",
		            call->gateway->name);
	return route;
}

void call_tell(struct call *call, const json_t *message)
{
	if (call->caller.deliver)
		call->caller.deliver(call->caller.context,
		                     &(struct delivery){ .message = message,
		                                         .status = 200,
		                                         .session = call->leg.session });
}

void call_send(struct call *call, const json_t *input_schema)
{
	call->stage = STAGE_SENT;
	leg_start(call, call->request, input_schema, call_take_response);
}

void call_halt(struct call *call, void (*then)(struct call *call))
{
	monitor_withdraw(&call->question);
	leg_stop(call);
	if (call->stage == STAGE_QUEUED)
		call->stage = STAGE_NEW;
	call_later(call, 0, then);
}

static void end_cancelled(struct call *call)
{
	call_end(call, NULL, (struct verdict){ .outcome = "cancelled" });
}

void call_abandon(struct call *call)
{
	call->caller.deliver = NULL;
	call->caller.token = NULL;
	if (call->stage != STAGE_SENT || !call->receipt)
		call_halt(call, end_cancelled);
	else if (call->leg.open) /* a retry will want the result */
		call_later(call, ORPHAN_PATIENCE_MS, call_take_response);
}

static void read_message(struct call *call, const char *text, size_t size)
{
	size_t weight = rpc_weight(text, size);
	struct error err;

	if (!gateway_hold((ssize_t)weight)) {
		call->fault = xstrdup("the gateway holds too much; send less, or wait");
		return;
	}
	call->weight = weight;
	call->message = rpc_read(text, size, &err);
	if (!call->message)
		call->fault = xasprintf("the JSON is bad at %s", err.message);
	else if (rpc_is(call->message, "tools/call"))
		call->tool = json_string_value(rpc_param(call->message, "name")) ?: "";
}

struct call *call_open(struct gateway *gateway, const struct caller *caller, const char *text,
                       size_t size)
{
	const struct route *route = gateway_route(gateway, caller->port);
	struct call *call = xcalloc(1, sizeof(*call));
	const char **texts[] = CALLER_TEXTS(call->caller);
	uint8_t random[sizeof(call->id) / 2];

	*call = (struct call){ .gateway = gateway,
		               .caller = *caller,
		               .timer = { .due = on_timer, .context = call },
		               .started_ns = clock_ns(CLOCK_MONOTONIC),
		               .rule = xstrdup(route ? route->message->rule : ""),
		               .is_stdio = route && route->terms->mcp->program };
	for (size_t i = 0; i < ARRAY_SIZE(texts); i++)
		*texts[i] = xstrdup(*texts[i] ?: "");
	arc4random_buf(random, sizeof(random));
	text_hex(call->id, random, sizeof(random));
	snprintf(call->token_id, sizeof(call->token_id), "%s", token_id(caller->token));
	read_message(call, text, size);
	TAILQ_INSERT_TAIL(&gateway->calls, call, link);
	gateway->call_count++;
	call_later(call, 0, call_begin);
	return call;
}

const json_t *call_message(const struct call *call)
{
	return call->message;
}
