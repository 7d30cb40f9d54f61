/* SPDX-License-Identifier: Apache-2.0 */
/* A request that `approve` lists: what a person is shown of it, and what their answer does. */
#include <inttypes.h>

#include "agent/approval/approval.h"
#include "agent/broker/proxy/visitor.h"
#include "base/alloc.h"

#define NOT_SHOWN "NOT SHOWN: "

static void take_verdict(void *context, Broker__Fate fate, const char *approval_id)
{
	struct exchange *exchange = context;

	exchange_note(exchange, NULL, approval_id);
	if (fate == BROKER__FATE__FATE_APPROVED)
		exchange_resume(exchange);
	else if (!*approval_id)
		exchange_refuse(exchange, 403, "not_approved",
		                "this request needs a person's approval, which cannot be asked "
		                "for: it is too long, or too many were asked");
	else if (fate != BROKER__FATE__FATE_PENDING)
		exchange_refuse(exchange, 403, "not_approved",
		                "this request needs a person's approval, and %s %s", approval_id,
		                fate == BROKER__FATE__FATE_EXPIRED ? "got no answer in time"
		                                                   : "was refused");
}

static void describe_head(const struct exchange *exchange, struct buffer *out)
{
	if (*exchange->query)
		buffer_printf(out, "\nwith the query %s", exchange->query);
	for (size_t i = 0; i < exchange->request->count; i++) {
		const struct header *header = &exchange->request->items[i];
		bool is_cookie = !strcasecmp(header->name, "cookie");

		buffer_printf(out, "\n%s: %s", header->name,
		              is_cookie ? "(as this host has set it)" : header->value);
	}
}

/* A body is shown whole or not at all, and the first line, which is ours, says which. */
static void describe(const struct visit *visit, struct buffer *out)
{
	const struct http_message *request = &visit->request;
	const struct buffer *body = &visit->up.data;

	if (request->complete && body->size && !memchr(body->data, '\0', body->size)) {
		buffer_printf(out, "its body of %zu bytes follows the headers", body->size);
		describe_head(&visit->exchange, out);
		buffer_printf(out, "\n\n%s", body->data);
		if (out->size <= APPROVAL_DETAIL_MAX)
			return;
		buffer_truncate(out, 0);
	}
	if (visit->wants_websocket)
		buffer_printf(out, NOT_SHOWN "the messages of the WebSocket that it opens");
	else if (request->complete && !body->size)
		buffer_printf(out, "it has no body");
	else if (request->complete || !request->chunked)
		buffer_printf(out, NOT_SHOWN "its body of %" PRId64 " bytes, too long or not text",
		              request->complete ? (int64_t)body->size : request->length);
	else
		buffer_printf(out, NOT_SHOWN "its body, of any length over %zu bytes", body->size);
	describe_head(&visit->exchange, out);
}

static void ask(struct visit *visit)
{
	struct exchange *exchange = &visit->exchange;
	_cleanup_free_ char *subject =
		xasprintf("%s %s%s", exchange->method, exchange->route->name, exchange->path);
	_cleanup_buffer_ struct buffer detail = {};

	describe(visit, &detail);
	visit->stage = STAGE_APPROVAL;
	visit->question = (struct question){ .answered = take_verdict, .context = exchange };
	visit->waiting = true;
	monitor_ask(&visit->question, "request", subject, detail.data);
}

bool visit_preview(struct visit *visit)
{
	struct conduit *conduit = &visit->visitor->conduit;
	struct http_message *request = &visit->request;
	struct buffer *body = &visit->up.data;
	size_t before = conduit->in.size;
	const struct needle *bait;

	if (request->length <= (int64_t)APPROVAL_DETAIL_MAX) {
		visit_invite_body(visit);
		http_read_body(request, &conduit->in, conduit->ended, body);
		if (request->fault)
			return !refusal_deny(&visit->trip.refusal, 400, "bad_framing", "%s",
			                     request->fault);
		if (!request->complete && body->size <= APPROVAL_DETAIL_MAX)
			return conduit->in.size != before;
	}
	/* Its use is proof whatever the answer would be. */
	bait = needles_find(&visit->route->plan->honeytokens, body->data, body->size);
	if (bait)
		trip_refuse_honeytoken(&visit->trip, bait->label);
	else
		ask(visit);
	return true;
}
