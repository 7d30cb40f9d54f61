/* SPDX-License-Identifier: Apache-2.0 */
/* What the workload is sent, be it the upstream's reply or the broker's own. */
#include <inttypes.h>
#include <stdarg.h>

#include "agent/broker/proxy/visitor.h"
#include "base/alloc.h"
#include "base/clock.h"
#include "base/text.h"

#define REASON_HEADER "CorpoClaw-Reason"

static struct visit *visit_of(struct exchange *exchange)
{
	return (struct visit *)exchange;
}

static const char *phrase_of(unsigned int status)
{
	switch (status) {
#define PHRASE(number, name, words) \
	case number:                \
		return #words;
		HTTP_STATUS_MAP(PHRASE)
	default:
		return "";
	}
}

static bool has_body(const struct visit *visit)
{
	return visit->status >= 200 && visit->status != 204 && visit->status != 304 &&
	       strcmp(visit->exchange.method ?: "", "HEAD");
}

void visit_write_head(struct visit *visit, unsigned int status, const char *phrase,
                      const struct headers *headers, int64_t length)
{
	const struct http_message *request = &visit->request;
	struct visitor *visitor = visit->visitor;
	struct buffer *out = &visitor->conduit.out;
	char start[] = "HTTP/1.1 000 ";
	bool unbounded;

	visit->status = status;
	visit->reply_left = length;
	unbounded = has_body(visit) && length == LENGTH_UNKNOWN;
	visit->reply_chunked = unbounded && !request->is_old;
	visitor->closing |= !request->keep_alive || !request->complete || request->is_old ||
	                    request->fault || status == 101;
	for (char *digit = start + strlen("HTTP/1.1 00"); status; status /= 10)
		*digit-- = (char)('0' + status % 10);
	buffer_append(out, start, strlen(start));
	buffer_append(out, phrase, strlen(phrase));
	buffer_append(out, "\r\n", 2);
	if (headers)
		headers_write(headers, out);
	if (visit->status == 101) {
		header_write(out, "Connection", "Upgrade");
		header_write(out, "Upgrade", "websocket");
	} else if (visitor->closing) {
		header_write(out, "Connection", "close");
	}
	if (visit->status != 101 && visit->status != 204)
		http_write_framing(out, visit->reply_chunked, length);
	buffer_append(out, "\r\n", 2);
}

void visit_write_body(struct visit *visit, const void *data, size_t size, bool last)
{
	if (has_body(visit) && visit->reply_left != LENGTH_UNKNOWN) {
		if (last ? (int64_t)size != visit->reply_left : (int64_t)size > visit->reply_left) {
			refusal_fail(&visit->trip.refusal, 502, "bad_reply",
			             "the body's length has changed");
			return;
		}
		visit->reply_left -= (int64_t)size;
	}
	if (has_body(visit))
		http_write_body(&visit->visitor->conduit.out, visit->reply_chunked, data, size,
		                last);
	if (last)
		visit->stage = STAGE_OVER;
}

void visit_write_refusal(struct visit *visit)
{
	const struct refusal *refusal = &visit->trip.refusal;
	_cleanup_(headers_free) struct headers headers = {};
	_cleanup_buffer_ struct buffer body = {};
	char seconds[24];

	visit->stage = STAGE_OVER;
	if (visit->status) {
		visit->visitor->broken = visit->visitor->closing = true;
		return;
	}
	buffer_printf(&body, "corpoclaw: ");
	text_escape(&body, refusal->text, strlen(refusal->text));
	buffer_printf(&body, " (%s)\n", refusal->reason);
	headers_set(&headers, "Content-Type", "text/plain; charset=utf-8");
	headers_set(&headers, "X-Content-Type-Options", "nosniff");
	headers_set(&headers, REASON_HEADER, refusal->reason);
	/* git sends no credential until it is challenged. */
	if (refusal->status == 401)
		headers_set(&headers, "WWW-Authenticate", "Basic realm=\"CorpoClaw\"");
	if (visit->retry_after_ns) {
		snprintf(seconds, sizeof(seconds), "%" PRIu64,
		         visit->retry_after_ns / NS_PER_SECOND + 1);
		headers_set(&headers, "Retry-After", seconds);
	}
	visit_write_head(visit, refusal->status, phrase_of(refusal->status), &headers,
	                 (int64_t)body.size);
	visit_write_body(visit, body.data, body.size, true);
}

void exchange_resume(struct exchange *exchange)
{
	visit_of(exchange)->waiting = false;
	visitor_nudge(visit_of(exchange)->visitor);
}

static void replace(char **kept, const char *text)
{
	char *copy = text ? xstrdup(text) : TAKE_PTR(*kept);

	free(*kept);
	*kept = copy;
}

void exchange_refuse(struct exchange *exchange, unsigned int status, const char *reason,
                     const char *format, ...)
{
	struct visit *visit = visit_of(exchange);
	char text[sizeof(visit->trip.refusal.text)];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(text, sizeof(text), format, arguments);
	va_end(arguments);
	if (!visit->trip.refusal.status && visit->stage != STAGE_OVER) {
		replace(&visit->denial, reason);
		refusal_deny(&visit->trip.refusal, status, visit->denial, "%s", text);
	}
	exchange_resume(exchange);
}

static void begin_answer(struct visit *visit, unsigned int status, const char *reason,
                         const struct headers *headers, int64_t length)
{
	if (visit->status)
		refusal_deny(&visit->trip.refusal, status, "bad_reply",
		             "the reply was stopped midway");
	if (!visit->trip.refusal.status) {
		replace(&visit->denial, reason);
		visit_write_head(visit, status, phrase_of(status), headers, length);
		visit->stage = STAGE_ANSWERING;
	}
	exchange_resume(&visit->exchange);
}

void exchange_answer_begin(struct exchange *exchange, unsigned int status, const char *reason,
                           const struct headers *headers)
{
	begin_answer(visit_of(exchange), status, reason, headers, LENGTH_UNKNOWN);
}

size_t exchange_answer_write(struct exchange *exchange, const void *data, size_t size, bool last)
{
	struct visit *visit = visit_of(exchange);

	if (visit->stage == STAGE_ANSWERING && !visit->trip.refusal.status)
		visit_write_body(visit, data, size, last);
	visitor_nudge(visit->visitor);
	return visit->visitor->conduit.out.size;
}

void exchange_answer(struct exchange *exchange, unsigned int status, const char *reason,
                     const char *content_type, const void *body, size_t size)
{
	_cleanup_(headers_free) struct headers headers = {};

	headers_set(&headers, "Content-Type", content_type);
	headers_set(&headers, REASON_HEADER, reason);
	begin_answer(visit_of(exchange), status, reason, &headers, (int64_t)size);
	exchange_answer_write(exchange, body, size, true);
}

void exchange_note(struct exchange *exchange, const char *detail, const char *approval_id)
{
	replace(&visit_of(exchange)->detail, detail);
	replace(&visit_of(exchange)->approval_id, approval_id);
}

struct deed exchange_deed(const struct exchange *exchange)
{
	return route_deed(((const struct visit *)exchange)->route);
}
