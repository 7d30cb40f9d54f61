/* SPDX-License-Identifier: Apache-2.0 */
/*
 * A client greets all its servers when it starts, so a tool server's labels cannot come with the
 * first byte, as another destination's do. The supervisor sets them before a call goes out.
 */
#include "agent/broker/mcp/call.h"

static void go_on(struct call *call)
{
	if (call_route(call))
		call->labelled(call);
}

static void on_answer(void *context, Broker__Fate fate, _unused_ const char *approval_id)
{
	if (fate == BROKER__FATE__FATE_APPROVED)
		call_later(context, 0, go_on);
	else if (fate != BROKER__FATE__FATE_PENDING)
		call_refuse(context, 0, "narrowed", "this sandbox may no longer make that call");
}

void call_bring_labels(struct call *call, void (*then)(struct call *call))
{
	const struct route *route = call_route(call);

	if (!route)
		return;
	if (!route->message->has_labels)
		return then(call);
	call->labelled = then;
	call->stage = STAGE_ASKING;
	call->question = (struct question){ .answered = on_answer, .context = call };
	monitor_ask(&call->question, "labels", call->gateway->name,
	            call->tool ?: rpc_method(call->request));
}
