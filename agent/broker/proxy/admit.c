/* SPDX-License-Identifier: Apache-2.0 */
/* Whether a request's head is one that the rule allows. */
#include <inttypes.h>

#include "agent/broker/git/target.h"
#include "agent/broker/proxy/screen.h"
#include "agent/broker/proxy/visitor.h"
#include "agent/token/caveat.h"
#include "policy-compiler/range.h"
#include "policy-compiler/request.h"
#include "policy-compiler/terms.h"

#define SCHEME "https://"
#define ANY_REF "refs/" /* only a pattern for every ref takes it */

static const struct inspector no_inspector;

static bool names_host(const struct visitor *visitor, const char *text, size_t size)
{
	size_t length = strlen(visitor->name);
	char port[8];

	if (size < length || strncasecmp(text, visitor->name, length))
		return false;
	if (size == length)
		return visitor->port == HTTPS_PORT;
	snprintf(port, sizeof(port), ":%u", visitor->port);
	return size - length == strlen(port) && !memcmp(text + length, port, size - length);
}

static bool check_target(struct visit *visit)
{
	const char *host = headers_get(&visit->request.headers, "host");
	const char *target = visit->request.target, *fault;
	struct refusal *refusal = &visit->trip.refusal;
	bool same_host = host && names_host(visit->visitor, host, strlen(host));
	size_t size;

	if (!strncasecmp(target, SCHEME, strlen(SCHEME))) {
		target += strlen(SCHEME);
		size = strcspn(target, "/?");
		same_host &= names_host(visit->visitor, target, size);
		target += size;
	}
	size = strcspn(target, "?");
	fault = strchr(target, '#') ? "has a '#'"
	                            : request_path_normalise(target, size, &visit->path);
	if (fault) {
		buffer_truncate(&visit->path, 0);
		/* What is not a path may have a password in it. */
		buffer_append(&visit->path, target, *target == '/' ? strcspn(target, "?#") : 0);
	}
	visit->exchange.path = visit->path.data;
	visit->exchange.query = target + size + (target[size] == '?');
	if (!same_host)
		return refusal_deny(refusal, 421, "wrong_host",
		                    "this connection is for %s, and the request names another host",
		                    visit->visitor->name);
	return !fault || refusal_deny(refusal, 400, "bad_path", "the path %s", fault);
}

static bool check_protocol(struct visit *visit)
{
	struct http_message *request = &visit->request;
	const char *upgrade = headers_get(&request->headers, "upgrade");
	const char *expect = headers_get(&request->headers, "expect");
	struct refusal *refusal = &visit->trip.refusal;

	if (!strcmp(request->method, "CONNECT") || !strcmp(request->method, "TRACE"))
		return refusal_deny(refusal, 405, "request_not_allowed", "%s is never passed on",
		                    request->method);
	if (upgrade && (strcasecmp(upgrade, "websocket") || strcmp(request->method, "GET") ||
	                !request->complete || request->is_old))
		return refusal_deny(refusal, 400, "bad_framing",
		                    "the only upgrade is that of a GET to a WebSocket");
	/* A server that ignores the body would read it as the next request. */
	if (!request->complete &&
	    (!strcmp(request->method, "GET") || !strcmp(request->method, "HEAD")))
		return refusal_deny(refusal, 400, "bad_framing", "a %s may have no body",
		                    request->method);
	if (expect && strcasecmp(expect, "100-continue"))
		return refusal_deny(refusal, 417, "bad_framing", "the only Expect is 100-continue");
	visit->wants_websocket = upgrade;
	visit->wants_continue = expect && !request->is_old;
	return true;
}

static bool check_token(struct visit *visit, const struct route *route)
{
	const struct exchange *exchange = &visit->exchange;
	struct git_target target;
	struct deed deed;
	const char *objection;

	if (!exchange->token)
		return true;
	deed = route_deed(route);
	if (visit->inspector == &no_inspector) {
		deed.method = exchange->method;
		deed.path = exchange->path;
		/* Else a rule without `git` would lift a token's limits on repositories and refs.
		 */
		if (token_first_value(exchange->token, CAVEAT_ONLY)) {
			target = git_target_at_worst(deed.method, deed.path, exchange->query);
			deed.repository = target.service ? target.repository : NULL;
			deed.ref = target.service == GIT_PUSH ? ANY_REF : NULL;
		}
	}
	objection = token_objection(exchange->token, &deed);
	return !objection || refusal_deny(&visit->trip.refusal, 403, "token_scope",
	                                  "the token does not allow this: %s", objection);
}

static bool check_requests(struct visit *visit, const struct route *route)
{
	const struct exchange *exchange = &visit->exchange;
	const Terms__Terms *terms = route->terms;

	if (visit->inspector != &no_inspector || (!terms->n_requests && !terms->git && !terms->mcp))
		return true;
	for (size_t i = 0; i < terms->n_requests; i++)
		if (request_matches(terms->requests[i], exchange->method, exchange->path))
			return true;
	return refusal_deny(&visit->trip.refusal, 403, "request_not_allowed",
	                    "the rule for %s lists no such method and path under 'requests'",
	                    route->message->name);
}

static bool check_route(struct visit *visit, const struct route *route)
{
	if (!route)
		return refusal_deny(&visit->trip.refusal, 403, "not_listed",
		                    "the policy no longer allows %s", visit->visitor->name);
	return route_is_open(route) ||
	       refusal_deny(&visit->trip.refusal, 403, "narrowed",
	                    "this sandbox's egress has been narrowed, and %s is closed",
	                    visit->visitor->name);
}

static bool check_rate(struct visit *visit)
{
	const Terms__Terms *terms = visit->route->terms;

	visit->retry_after_ns = account_take_request(visit->route->account, terms);
	return !visit->retry_after_ns ||
	       refusal_deny(&visit->trip.refusal, 429, "rate",
	                    "the rule for %s allows %" PRIu32 " requests in %g seconds",
	                    visit->visitor->name, terms->rate->count,
	                    (double)terms->rate->period_ms / 1000);
}

/* Before all else, since its use is proof whatever else is wrong with the request. */
static bool check_honeytokens(struct visit *visit)
{
	struct needles *honeytokens = &visit->route->plan->honeytokens;
	const struct buffer *head = &visit->request.head;
	const struct needle *bait = needles_find(honeytokens, head->data, head->size);

	if (!bait && honeytokens->count && memchr(head->data ?: "", '%', head->size)) {
		_cleanup_buffer_ struct buffer decoded = {};

		request_percent_decode(head->data, head->size, &decoded);
		bait = needles_find(honeytokens, decoded.data, decoded.size);
	}
	return !bait || trip_refuse_honeytoken(&visit->trip, bait->label);
}

static void set_out(struct visit *visit, struct route *route)
{
	struct visitor *visitor = visit->visitor;

	plan_hold(route->plan);
	visit->route = visit->trip.route = route;
	visit->exchange.route = route->message;
	visit->exchange.port = visit->trip.port = visitor->port;
	visit->trip.wake = visitor->conduit.wake;
	visit->trip.context = visitor;
}

static bool check_head(struct visit *visit)
{
	struct route *route = plan_find(visit->visitor->name, visit->visitor->port);
	struct http_message *request = &visit->request;
	struct exchange *exchange = &visit->exchange;

	visit->inspector = &no_inspector;
	if (route) {
		set_out(visit, route);
		check_honeytokens(visit);
	}
	if (!request->has_head)
		return refusal_deny(&visit->trip.refusal, 400, "bad_framing", "%s",
		                    request->fault ?: "the head is cut short");
	exchange->method = request->method;
	exchange->request = &request->headers;
	check_protocol(visit);
	/* Even after a refusal, since the log wants the path. */
	check_target(visit);
	if (visit->trip.refusal.status || !check_route(visit, route) ||
	    !visit_check_credentials(visit) ||
	    !screen_request(exchange, visit->route->account, &visit->trip.refusal))
		return false;
	headers_drop_hop_by_hop(exchange->request);
	headers_set(exchange->request, "host", NULL);
	headers_set(exchange->request, "expect", NULL);
	/* Compressed frames could not be read. */
	headers_set(exchange->request, "sec-websocket-extensions", NULL);
	visit->inspector = inspector_for(exchange) ?: &no_inspector;
	visit->wants_websocket &= visit->inspector == &no_inspector;
	return check_requests(visit, route) && check_token(visit, route) && check_rate(visit);
}

bool visit_admit(struct visit *visit)
{
	const struct buffer *unread = &visit->visitor->conduit.in;
	const struct needle *bait;

	if (check_head(visit))
		return true;
	if (visit->route && !visit->request.complete &&
	    strcmp(visit->trip.refusal.reason, "honeytoken") &&
	    (bait = needles_find(&visit->route->plan->honeytokens, unread->data, unread->size)))
		route_report_sighting(visit->route, bait->label);
	return false;
}

/* A request goes on with the terms that it began with. Only those of its head are judged anew. */
static bool has_outdated_terms(const struct visit *visit, const struct route *route)
{
	Terms__Terms now = *route->terms;
	const Terms__Terms *then = visit->route->terms;

	if (visit->inspector == &no_inspector) {
		if (visit->trip.sent_all && !visit->wants_websocket)
			return false;
		now.requests = then->requests;
		now.n_requests = then->n_requests;
		now.rate = then->rate;
	}
	return terms_compare(&now, then) != 0;
}

bool visit_is_still_allowed(struct visit *visit)
{
	const struct route *route = plan_find(visit->visitor->name, visit->visitor->port);

	if (!check_route(visit, route))
		return false;
	if (has_outdated_terms(visit, route) ||
	    (visit->trip.anonymous && !visit_may_be_anonymous(visit, route->terms)))
		return refusal_deny(&visit->trip.refusal, 403, "not_listed",
		                    "the rule for %s has changed", visit->visitor->name);
	return check_requests(visit, route) && check_token(visit, route);
}
