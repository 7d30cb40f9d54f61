/* SPDX-License-Identifier: Apache-2.0 */
/* The token that stands in for a route's credential. */
#include "agent/broker/proxy/screen.h"
#include "agent/broker/proxy/visitor.h"
#include "base/alloc.h"
#include "evidence/base64.h"
#include "policy-compiler/request.h"

#define BLANKS " \t"

/* What follows the scheme's word, or NULL. */
static const char *after_scheme(const char *value, const char *scheme)
{
	size_t size = strlen(scheme);

	if (strncasecmp(value, scheme, size) || value[size] != ' ')
		return NULL;
	return value + size + strspn(value + size, BLANKS);
}

/* Clients differ in how they spell a credential; the upstream gets the rule's spelling. */
static void unwrap(const char *value, struct buffer *out)
{
	const char *basic = after_scheme(value, "Basic"), *colon;

	if (!basic) {
		value = after_scheme(value, "Bearer") ?: after_scheme(value, "token") ?: value;
		buffer_append(out, value, strlen(value));
	} else if (!base64_decode(out, basic, strlen(basic)) || !out->size ||
	           !(colon = memchr(out->data, ':', out->size))) {
		buffer_truncate(out, 0);
	} else if (colon + 1 == out->data + out->size) {
		buffer_truncate(out, out->size - 1);
	} else {
		buffer_drop_front(out, colon + 1 - out->data);
	}
}

static bool open_token(struct visit *visit, const char *header, const char *value)
{
	struct visitor *visitor = visit->visitor;
	_cleanup_buffer_ struct buffer text = {};
	struct token *token = NULL;

	if (visitor->token_text && !strcmp(visitor->token_text, value))
		return true;
	unwrap(value, &text);
	if (text.size < strlen(TOKEN_PREFIX) ||
	    strncmp(text.data, TOKEN_PREFIX, strlen(TOKEN_PREFIX)))
		return refusal_deny(&visit->trip.refusal, 403, "foreign_credential",
		                    "%s holds a credential other than this sandbox's own", header);
	if (token_open(text.data, text.size, visit->route->plan->message->token_key.data, &token,
	               NULL) < 0)
		return refusal_deny(&visit->trip.refusal, 403, "bad_token",
		                    "%s does not hold one token of this sandbox's", header);
	token_freep(&visitor->token);
	free(visitor->token_text);
	visitor->token = token;
	visitor->token_text = xstrdup(value);
	return true;
}

bool visit_may_be_anonymous(const struct visit *visit, const Terms__Terms *terms)
{
	const struct exchange *exchange = &visit->exchange;

	for (size_t i = 0; i < terms->n_anonymous; i++)
		if (request_matches(terms->anonymous[i], exchange->method, exchange->path))
			return true;
	return false;
}

bool visit_check_credentials(struct visit *visit)
{
	const Terms__Terms *terms = visit->route->terms;
	const char *header = terms->credential ? terms->credential->header : "authorization";
	const char *value = headers_get(visit->exchange.request, header);
	const char *variable = terms->credential ? terms->credential->env : "";

	if (!value && !terms->credential && !terms->git && !terms->mcp)
		return true;
	visit->trip.anonymous = !value && visit_may_be_anonymous(visit, terms);
	if (visit->trip.anonymous)
		return true;
	if (!value) {
		/* A stranger's key in another header is the graver thing to log. */
		screen_request(&visit->exchange, visit->route->account, &visit->trip.refusal);
		return refusal_deny(&visit->trip.refusal, 401, "no_token",
		                    "send the value of $%s in the header %s",
		                    *variable ? variable : TOKEN_VARIABLE, header);
	}
	if (!open_token(visit, header, value))
		return false;
	visit->exchange.token = visit->visitor->token;
	headers_set(visit->exchange.request, header, NULL);
	return true;
}
