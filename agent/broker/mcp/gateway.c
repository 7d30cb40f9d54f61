/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/broker/mcp/call.h"
#include "base/alloc.h"
#include "base/clock.h"

struct tool_window {
	char *tool;
	uint32_t count;
	uint64_t period_ms;
	struct rate_window window;
};

static struct gateway *gateways;

struct gateway *gateway_named(const char *name)
{
	struct gateway *gateway = gateways;

	while (gateway && strcmp(gateway->name, name) != 0)
		gateway = gateway->next;
	if (gateway)
		return gateway;
	gateway = xcalloc(1, sizeof(*gateway));
	*gateway = (struct gateway){ .name = xstrdup(name),
		                     .states = json_object(),
		                     .changes = json_object(),
		                     .next = gateways };
	TAILQ_INIT(&gateway->calls);
	return gateways = gateway;
}

struct route *gateway_route(const struct gateway *gateway, uint16_t port)
{
	struct route *route = plan_find(gateway->name, port);

	return route && route->terms->mcp && route_is_open(route) ? route : NULL;
}

bool gateway_hold(ssize_t weight)
{
	static size_t held;

	if (weight > 0 && held + weight > GATEWAY_WEIGHT_MAX)
		return false;
	held += weight;
	return true;
}

static struct rate_window *window_of(struct gateway *gateway, const char *tool,
                                     const Terms__ToolRate *rate)
{
	struct tool_window *entry;

	for (size_t i = 0; i < gateway->window_count; i++) {
		entry = &gateway->windows[i];
		if (!strcmp(entry->tool, tool) && entry->count == rate->count &&
		    entry->period_ms == rate->period_ms)
			return &entry->window;
	}
	entry = ARRAY_PUSH(gateway->windows, gateway->window_count);
	*entry = (struct tool_window){ xstrdup(tool), rate->count, rate->period_ms, {} };
	return &entry->window;
}

uint64_t gateway_take_rate(struct gateway *gateway, const Terms__Tool *tool, uint64_t now_ns)
{
	uint64_t wait_ns = 0;

	for (size_t i = 0; i < tool->n_rates; i++) {
		const Terms__ToolRate *rate = tool->rates[i];
		struct rate_window trial = *window_of(gateway, tool->name, rate);
		uint64_t own_ns = rate_window_take(&trial, rate->count, rate->period_ms, now_ns);

		wait_ns = MAX(wait_ns, own_ns);
	}
	for (size_t i = 0; !wait_ns && i < tool->n_rates; i++)
		rate_window_take(window_of(gateway, tool->name, tool->rates[i]),
		                 tool->rates[i]->count, tool->rates[i]->period_ms, now_ns);
	return (wait_ns + NS_PER_SECOND - 1) / NS_PER_SECOND;
}

const char *gateway_objection(const struct route *route, const struct token *token,
                              const char *tool, const char *effect)
{
	struct deed deed = route_deed(route);

	deed.tool = tool;
	deed.effect = tool ? effect : NULL;
	return token_objection(token, &deed);
}

static void end_unfinished(struct call *call, const char *why)
{
	call_end(call, rpc_error(call_id(call), RPC_INTERNAL_ERROR, rpc_words("%s", why)),
	         (struct verdict){ .outcome = "cancelled", .detail = why });
}

static void end_forbidden(struct call *call)
{
	end_unfinished(call,
	               "the server was closed to this sandbox or token while the call was open");
}

void gateways_review(void)
{
	struct call *call;

	for (struct gateway *gateway = gateways; gateway; gateway = gateway->next) {
		TAILQ_FOREACH(call, &gateway->calls, link) {
			const struct route *route = gateway_route(gateway, call->caller.port);
			const struct token *token = call->caller.token;

			if (call->stage != STAGE_NEW &&
			    (!route || (token && gateway_objection(route, token, NULL, NULL))))
				call_halt(call, end_forbidden);
		}
	}
}

void gateways_finish(void)
{
	for (struct gateway *gateway = gateways; gateway; gateway = gateway->next)
		while (!TAILQ_EMPTY(&gateway->calls))
			end_unfinished(TAILQ_FIRST(&gateway->calls), "the sandbox has ended");
}
