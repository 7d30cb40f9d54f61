/* SPDX-License-Identifier: Apache-2.0 */
/* Tool calls as spans, by OpenTelemetry's conventions for GenAI and MCP. */
#include "base/alloc.h"
#include "base/message.h"
#include "base/text.h"
#include "sinks/otlp.h"

#define KIND_CLIENT 3
#define STATUS_ERROR 2
#define TRACE_ID_SIZE 16
#define SPAN_ID_SIZE 8

struct span {
	Otlp__Span message;
	Otlp__SpanStatus status;
	struct otlp_attributes attributes;
	uint8_t own_ids[TRACE_ID_SIZE + SPAN_ID_SIZE];
	uint8_t trace[TRACE_ID_SIZE], parent[SPAN_ID_SIZE];
};

/* A call that waited has a second record, which covers the wait too. */
bool otlp_has_span(const Corpoclaw__Event *event)
{
	return event->type_case == CORPOCLAW__EVENT__TYPE_TOOL &&
	       strcmp(event->tool->state, "pending_approval") != 0;
}

/* False unless there are that many bytes, and not all are zero. */
static bool read_id(const char *hex, uint8_t *out, size_t size)
{
	if (strspn(hex, "0123456789abcdef") < 2 * size || strspn(hex, "0") >= 2 * size)
		return false;
	for (size_t i = 0; i < size; i++)
		out[i] = strtoul((char[]){ hex[2 * i], hex[2 * i + 1], '\0' }, NULL, 16);
	return true;
}

/* They come from the record's hash, and so are the same at every delivery. */
static void set_ids(struct span *span, const struct parcel *parcel, const char *traceparent)
{
	bool is_child = text_starts_with(traceparent, "00-") &&
	                read_id(traceparent + 3, span->trace, TRACE_ID_SIZE) &&
	                traceparent[35] == '-' &&
	                read_id(traceparent + 36, span->parent, SPAN_ID_SIZE);

	read_id(parcel->id.text, span->own_ids, sizeof(span->own_ids));
	span->message.span_id =
		(ProtobufCBinaryData){ SPAN_ID_SIZE, span->own_ids + TRACE_ID_SIZE };
	span->message.trace_id =
		(ProtobufCBinaryData){ TRACE_ID_SIZE, is_child ? span->trace : span->own_ids };
	if (is_child)
		span->message.parent_span_id = (ProtobufCBinaryData){ SPAN_ID_SIZE, span->parent };
}

static char *text_of(ProtobufCBinaryData bytes)
{
	struct buffer text = {};

	text_escape(&text, bytes.data, bytes.len);
	return buffer_take(&text);
}

static void add_bytes(struct otlp_attributes *attributes, const char *key,
                      ProtobufCBinaryData bytes)
{
	_cleanup_free_ char *text = text_of(bytes);

	otlp_add_text(attributes, key, text);
}

static void describe_call(struct otlp_attributes *attributes, const Corpoclaw__ToolCall *call)
{
	bool is_http = !strcmp(call->transport, "http");
	Otlp__AnyValue *value;

	otlp_add_text(attributes, "mcp.method.name", "tools/call");
	otlp_add_text(attributes, "mcp.protocol.version", call->protocol_version);
	otlp_add_text(attributes, "gen_ai.operation.name", "execute_tool");
	add_bytes(attributes, "gen_ai.tool.name", call->tool);
	otlp_add_text(attributes, "gen_ai.tool.call.id", call->call_id);
	add_bytes(attributes, "gen_ai.conversation.id", call->thread_id);
	add_bytes(attributes, "jsonrpc.request.id", call->request_id);
	otlp_add_text(attributes, "network.transport", is_http ? "tcp" : "pipe");
	otlp_add_text(attributes, "network.protocol.name", is_http ? "http" : "");
	otlp_add_text(attributes, "server.address", call->server);
	if (call->port) {
		value = otlp_add(attributes, "server.port");
		value->value_case = OTLP__ANY_VALUE__VALUE_INT_VALUE;
		value->int_value = call->port;
	}
	otlp_add_text(attributes, "corpoclaw.decision", call->state);
	otlp_add_text(attributes, "corpoclaw.outcome", call->outcome);
	otlp_add_text(attributes, "corpoclaw.effect", call->effect);
	otlp_add_text(attributes, "corpoclaw.arguments_hash", call->arguments_hash);
	otlp_add_text(attributes, "corpoclaw.approval_id", call->approval_id);
	value = otlp_add(attributes, "corpoclaw.redacted");
	value->value_case = OTLP__ANY_VALUE__VALUE_BOOL_VALUE;
	value->bool_value = call->redacted;
}

static void describe_failure(struct span *span, const Corpoclaw__ToolCall *call)
{
	bool refused = !strcmp(call->outcome, "refused") && call->decision;
	const char *type = refused ? call->decision->reason : call->outcome;
	char code[16] = "";

	if (!strcmp(type, "ok") || !strcmp(type, "replayed") || !strcmp(type, "input_required"))
		return;
	if (call->error_code)
		snprintf(code, sizeof(code), "%d", call->error_code);
	otlp_add_text(&span->attributes, "error.type", *code ? code : type);
	otlp_add_text(&span->attributes, "rpc.response.status_code", code);
	otlp__span_status__init(&span->status);
	span->status.code = STATUS_ERROR;
	span->status.message = text_of(call->detail);
	span->message.status = &span->status;
}

static void span_fill(struct span *span, struct parcel *parcel)
{
	const Corpoclaw__Event *event = parcel_event(parcel);
	const Corpoclaw__ToolCall *call = event->tool;
	/* A name that the policy does not list is the workload's choice, and could be any. */
	_cleanup_free_ char *target = text_of(*call->effect ? call->tool : (ProtobufCBinaryData){});
	Otlp__Span *message = &span->message;

	otlp__span__init(message);
	set_ids(span, parcel, call->traceparent);
	message->name = xasprintf("tools/call%s%s", *target ? " " : "", target);
	message->kind = KIND_CLIENT;
	message->end_time_unix_nano = event->time_ns;
	message->start_time_unix_nano = event->time_ns - MIN(call->latency_ns, event->time_ns);
	describe_call(&span->attributes, call);
	describe_failure(span, call);
	otlp_add_text(&span->attributes, "user.name", event->user);
	otlp_add_text(&span->attributes, "corpoclaw.event_id", parcel->id.text);
	otlp_add_text(&span->attributes, "corpoclaw.tenant", event->tenant);
	otlp_add_text(&span->attributes, "corpoclaw.sandbox", event->sandbox);
	otlp_add_text(&span->attributes, "corpoclaw.task", event->task);
	message->attributes = span->attributes.list;
	message->n_attributes = span->attributes.count;
}

void otlp_encode_spans(_unused_ const struct sink *sink, struct parcel *const *parcels,
                       size_t count, struct buffer *body)
{
	_cleanup_free_ struct span *spans = xcalloc(count, sizeof(*spans));
	_cleanup_free_ Otlp__Span **messages = (Otlp__Span **)xcalloc(count, sizeof(*messages));
	_cleanup_(otlp_attributes_free) struct otlp_attributes origin = {};
	Otlp__Resource resource = otlp_resource(parcels[0]->envelope->node, &origin);
	Otlp__ResourceSpans of_node = OTLP__RESOURCE_SPANS__INIT, *nodes = &of_node;
	Otlp__ScopeSpans of_scope = OTLP__SCOPE_SPANS__INIT, *scopes = &of_scope;
	Otlp__TraceRequest request = OTLP__TRACE_REQUEST__INIT;
	Otlp__Scope scope = OTLP__SCOPE__INIT;

	for (size_t i = 0; i < count; i++) {
		span_fill(&spans[i], parcels[i]);
		messages[i] = &spans[i].message;
	}
	scope.name = "corpoclaw";
	scope.version = CORPOCLAW_VERSION;
	of_scope.scope = &scope;
	of_scope.spans = messages;
	of_scope.n_spans = count;
	of_node.resource = &resource;
	of_node.scope_spans = &scopes;
	of_node.n_scope_spans = 1;
	request.resource_spans = &nodes;
	request.n_resource_spans = 1;
	message_pack(&request.base, body);
	for (size_t i = 0; i < count; i++) {
		otlp_attributes_free(&spans[i].attributes);
		free(spans[i].message.name);
		free(spans[i].status.message);
	}
}
