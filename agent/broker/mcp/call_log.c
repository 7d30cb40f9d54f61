/* SPDX-License-Identifier: Apache-2.0 */
/* What the log gets of a call: never an argument, nor a result. */
#include "agent/broker/envelope.h"
#include "agent/broker/mcp/call.h"
#include "base/alloc.h"
#include "base/clock.h"
#include "base/message.h"

#define CHANGES_MAX 1024
#define NAME_SHOWN_MAX 256

static ProtobufCBinaryData bytes_up_to(const char *text, size_t most)
{
	return (ProtobufCBinaryData){ strnlen(text, most), (uint8_t *)text };
}

/* The caller's own word, and no proof of anything. */
static const char *thread_of(const struct call *call)
{
	return json_string_value(rpc_meta(call->message, "corpoclaw/thread-id")) ?:
	       json_string_value(rpc_meta(call->message, "threadId")) ?:
	       (*call->caller.thread ? call->caller.thread : call->caller.client);
}

static char *first_that(bool (*is_right)(const char *text), const json_t *in_body,
                        const char *in_header)
{
	if (is_right(json_plain_string(in_body)))
		return (char *)json_string_value(in_body);
	return is_right(in_header) ? (char *)in_header : "";
}

static void log_tool_call(const struct call *call, const struct verdict *verdict,
                          Corpoclaw__Decision *decision)
{
	json_t *given = rpc_param(call->message, "arguments"), *id = call_id(call);
	json_auto_t *arguments = given && !json_is_null(given) ? json_incref(given) : json_object();
	Corpoclaw__ToolCall event = CORPOCLAW__TOOL_CALL__INIT;
	struct json_hash hash = json_hash(arguments);
	char number[24] = "";

	if (json_is_integer(id))
		snprintf(number, sizeof(number), "%" JSON_INTEGER_FORMAT, json_integer_value(id));
	event.decision = decision;
	event.call_id = (char *)call->id;
	event.thread_id = bytes_up_to(thread_of(call), NAME_SHOWN_MAX);
	event.server = call->gateway->name;
	event.port = call->is_stdio ? 0 : call->caller.port;
	event.transport = call->is_stdio ? "stdio" : "http";
	event.tool = bytes_up_to(call->tool, NAME_SHOWN_MAX);
	event.arguments_hash = hash.text;
	event.state = decision->verdict == CORPOCLAW__VERDICT__VERDICT_ALLOW ? "allow" : "deny";
	event.approval_id = call->approval_id ?: "";
	event.effect = call->terms ? (char *)tool_effect_name(call->terms->effect) : "";
	event.latency_ns = clock_ns(CLOCK_MONOTONIC) - call->started_ns;
	event.redacted = call->redacted;
	event.token_id = (char *)call->token_id;
	event.request_id = message_bytes(json_string_value(id) ?: number);
	event.traceparent = first_that(rpc_is_traceparent, rpc_meta(call->message, "traceparent"),
	                               call->caller.traceparent);
	event.protocol_version = first_that(rpc_is_version, rpc_meta(call->message, META_VERSION),
	                                    call->caller.version);
	if (verdict) {
		event.outcome = (char *)verdict->outcome;
		event.detail = bytes_up_to(verdict->detail ?: "", 1024);
		event.error_code = verdict->code;
	} else {
		event.state = "pending_approval";
		event.outcome = "pending";
	}
	monitor_report(BROKER_REPORT(TOOL, .tool = &event));
}

static void report_request(Corpoclaw__BrokeredRequest *event)
{
	event->method = message_bytes("MCP");
	monitor_report(BROKER_REPORT(REQUEST, .request = event));
}

static void log_request(const struct call *call, Corpoclaw__Decision *decision, const char *detail)
{
	Corpoclaw__BrokeredRequest event = CORPOCLAW__BROKERED_REQUEST__INIT;

	event.decision = decision;
	event.name = call->gateway->name;
	event.port = call->caller.port;
	event.path = bytes_up_to(rpc_method(call->message), NAME_SHOWN_MAX);
	event.duration_ns = clock_ns(CLOCK_MONOTONIC) - call->started_ns;
	event.token_id = (char *)call->token_id;
	event.redacted = call->redacted;
	event.detail = bytes_up_to(detail, 1024);
	report_request(&event);
}

void gateway_log_refusal(const char *name, const char *why)
{
	Corpoclaw__BrokeredRequest event = CORPOCLAW__BROKERED_REQUEST__INIT;
	Corpoclaw__Decision decision = CORPOCLAW__DECISION__INIT;

	decision.verdict = CORPOCLAW__VERDICT__VERDICT_DENY;
	decision.reason = *name ? "bad_token" : "not_listed";
	event.decision = &decision;
	event.name = (char *)name;
	event.detail = message_bytes(why);
	report_request(&event);
}

/* Without a verdict, the call has begun to wait for a person. */
void call_log(const struct call *call, const struct verdict *verdict)
{
	Corpoclaw__Decision decision = CORPOCLAW__DECISION__INIT;

	decision.rule = call->rule;
	if (verdict) {
		/* One that ends before its checks are through has not been allowed. */
		bool allowed = !verdict->reason && (call->stage == STAGE_SENT || !call->tool ||
		                                    !strcmp(verdict->outcome, "replayed"));

		decision.verdict = allowed ? CORPOCLAW__VERDICT__VERDICT_ALLOW
		                           : CORPOCLAW__VERDICT__VERDICT_DENY;
		decision.reason = allowed ? "allowed" : (char *)(verdict->reason ?: "unfinished");
	}
	if (call->tool)
		log_tool_call(call, verdict, &decision);
	else if (verdict && call->caller.unchecked) /* else the proxy logs its HTTP request */
		log_request(call, &decision, verdict->detail ?: "");
}

/* A tool that has vanished from a list is never called, and nobody would learn why. */
void gateway_log_change(struct gateway *gateway, const struct call *call, const Terms__Tool *tool,
                        const char *hash)
{
	Corpoclaw__Decision decision = CORPOCLAW__DECISION__INIT;
	_cleanup_free_ char *detail = NULL;

	if (json_object_get(gateway->changes, hash) ||
	    json_object_size(gateway->changes) >= CHANGES_MAX)
		return;
	json_object_set_new(gateway->changes, hash, json_true());
	decision.verdict = CORPOCLAW__VERDICT__VERDICT_DENY;
	decision.reason = "changed_tool";
	decision.rule = call->rule;
	detail = xasprintf("'%s' is left out; its definition is now %s", tool->name, hash);
	log_request(call, &decision, detail);
}
