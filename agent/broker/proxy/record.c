/* SPDX-License-Identifier: Apache-2.0 */
/* The one event of each request. */
#include <string.h>

#include "agent/broker/envelope.h"
#include "agent/broker/proxy/visitor.h"
#include "base/message.h"
#include "base/text.h"

#define LOGGED_PATH_MAX 1024
#define LOGGED_NAME_MAX                                                          \
	60 /* of one that is no route's; escaping can make it four times as long \
	    */

static void report_request(const struct visitor *visitor, Corpoclaw__BrokeredRequest *request,
                           bool denied, const char *reason)
{
	const struct route *route = plan_find(visitor->name ?: "", visitor->port);
	Corpoclaw__Decision decision = CORPOCLAW__DECISION__INIT;
	_cleanup_buffer_ struct buffer name = {};

	if (!route && visitor->name)
		text_escape(&name, visitor->name, strnlen(visitor->name, LOGGED_NAME_MAX));
	decision.verdict =
		denied ? CORPOCLAW__VERDICT__VERDICT_DENY : CORPOCLAW__VERDICT__VERDICT_ALLOW;
	decision.reason = (char *)reason;
	decision.rule = route ? route->message->rule : "";
	request->decision = &decision;
	request->name = route ? route->message->name : name.data ?: "";
	request->port = visitor->port;
	monitor_report(BROKER_REPORT(REQUEST, .request = request));
}

void visitor_log_refusal(const struct visitor *visitor, const char *reason, const char *detail)
{
	Corpoclaw__BrokeredRequest request = CORPOCLAW__BROKERED_REQUEST__INIT;

	request.detail = message_bytes(detail);
	report_request(visitor, &request, true, reason);
}

/* Up to any token in it. */
static ProtobufCBinaryData loggable_path(const struct visit *visit)
{
	const char *path = visit->path.data ?: "", *token = strstr(path, TOKEN_PREFIX);
	size_t size = token ? token - path + strlen(TOKEN_PREFIX) : visit->path.size;

	return (ProtobufCBinaryData){ MIN(size, LOGGED_PATH_MAX), (uint8_t *)path };
}

static void log_visit(const struct visit *visit)
{
	Corpoclaw__BrokeredRequest request = CORPOCLAW__BROKERED_REQUEST__INIT;
	const struct refusal *refusal = &visit->trip.refusal;
	const char *reason = visit->denial ?: refusal->reason;
	bool denied = visit->denial || refusal->denied;

	if (!reason && visit->stage != STAGE_OVER && visit->stage != STAGE_TUNNEL) {
		reason = "abandoned";
		denied = !visit->up.opened && visit->stage != STAGE_ANSWERING;
	}
	request.method = message_bytes(visit->exchange.method ?: "");
	request.path = loggable_path(visit);
	request.status = visit->status;
	request.bytes_sent = visit->trip.bytes_sent;
	request.bytes_received = visit->trip.bytes_received;
	request.duration_ns = loop_now_ns() - visit->started_ns;
	request.token_id = (char *)(visit->exchange.token ? token_id(visit->exchange.token) : "");
	request.redacted = visit->trip.redacted;
	request.approval_id = visit->approval_id ?: "";
	request.detail = message_bytes(visit->detail ?: refusal->text);
	report_request(visit->visitor, &request, denied, reason ?: "allowed");
}

void visit_end(struct visit *visit)
{
	monitor_withdraw(&visit->question);
	if (visit->inspected && visit->inspector->end)
		visit->inspector->end(&visit->exchange);
	trip_end(&visit->trip);
	log_visit(visit);
	http_message_clear(&visit->request);
	websocket_clear(&visit->frames_up);
	websocket_clear(&visit->frames_down);
	buffer_free(&visit->path);
	buffer_free(&visit->up.data);
	buffer_free(&visit->reply_piece);
	if (visit->route)
		plan_release(visit->route->plan);
	free(visit->denial);
	free(visit->detail);
	free(visit->approval_id);
	free(visit);
}
