/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/broker/proxy/screen.h"

#include <ctype.h>
#include <string.h>

#include "policy-compiler/request.h"

#define NAME_SIZE_MAX 64

/*
 * Names are compared by their letters and digits alone, in lower case: servers fold case, and take
 * '_', '-' and '.' for one another. An entry that starts with '*' is an ending.
 */
static const char *const credential_headers[] = {
	"*accesskey",     "*accesstoken",  "*apikey",
	"*apitoken",      "*authkey",      "*authorization",
	"*authtoken",     "*password",     "*secret",
	"*securitytoken", "*sessiontoken", "*subscriptionkey",
	"authentication", "circletoken",   "cookie2",
	"deploytoken",    "jobtoken",      "privatetoken",
	"token",          "xconsultoken",  "xfunctionskey",
	"xgithubtoken",   "xjfrogartapi",  "xregistryauth",
	"xtoken",         "xvaulttoken",   NULL,
};

static const char *const credential_parameters[] = {
	"*accesskey", "*accesskeyid",  "*accesstoken",   "*apikey",         "*apitoken",
	"*authtoken", "*password",     "*secret",        "*securitytoken",  "*subscriptionkey",
	"auth",       "authorization", "bearertoken",    "idtoken",         "jobtoken",
	"jwt",        "key",           "oauthtoken",     "privatetoken",    "refreshtoken",
	"sig",        "token",         "xamzcredential", "xgoogcredential", NULL,
};

/* With these a server acts on another method, host or path than the one that was checked. */
static const char *const override_headers[] = {
	"*methodoverride",  "*hostoverride", "forwarded",    "xforwardedhost", "xforwardedprefix",
	"xforwardedserver", "xforwardeduri", "xhost",        "xhttpmethod",    "xoriginalhost",
	"xoriginalmethod",  "xoriginaluri",  "xoriginalurl", "xrewriteurl",    NULL,
};

struct folded {
	char text[NAME_SIZE_MAX + 1];
	size_t size;
};

/* Of a long name, its end. */
static struct folded fold(const char *name, size_t size)
{
	struct folded out = {};

	for (size_t i = 0; i < size; i++) {
		if (!isalnum((unsigned char)name[i]))
			continue;
		if (out.size == NAME_SIZE_MAX)
			memmove(out.text, out.text + 1, --out.size);
		out.text[out.size++] = (char)tolower((unsigned char)name[i]);
	}
	return out;
}

static bool is_among(const struct folded *name, const char *const *list)
{
	for (; *list; list++) {
		size_t size = **list == '*' ? strlen(*list + 1) : 0;

		if (size ? size <= name->size && !strcmp(name->text + name->size - size, *list + 1)
		         : **list == *name->text && !strcmp(name->text, *list))
			return true;
	}
	return false;
}

static bool is_routes_header(const Broker__Route *route, const struct folded *name)
{
	const Terms__Credential *credential = route->terms ? route->terms->credential : NULL;

	return credential &&
	       !strcmp(fold(credential->header, strlen(credential->header)).text, name->text);
}

static bool screen_header(const struct exchange *exchange, const struct header *header,
                          const struct account *account, struct refusal *refusal)
{
	struct folded name = fold(header->name, strlen(header->name));

	if (strstr(header->value, TOKEN_PREFIX) || strstr(header->name, TOKEN_PREFIX))
		return refusal_deny(refusal, 403, "foreign_credential",
		                    "a token may stand only in the one header that the rule names");
	if (is_among(&name, override_headers))
		return refusal_deny(refusal, 403, "override",
		                    "the header %s could change what the request means",
		                    header->name);
	if (is_among(&name, credential_headers) || is_routes_header(exchange->route, &name) ||
	    (!strcmp(name.text, "secwebsocketprotocol") &&
	     (strcasestr(header->value, "api-key") || strcasestr(header->value, "bearer"))))
		return refusal_deny(
			refusal, 403, "foreign_credential",
			"the header %s is a credential, and only the broker's own passes",
			header->name);
	if (!strcmp(name.text, "cookie") && !account_knows_cookies(account, header->value))
		return refusal_deny(refusal, 403, "foreign_credential",
		                    "there is a cookie that %s has not set in this sandbox",
		                    exchange->route->name);
	return true;
}

static bool screen_parameter(const char *text, size_t size, struct refusal *refusal)
{
	_cleanup_buffer_ struct buffer decoded = {};
	struct folded name;
	size_t name_size;

	request_percent_decode(text, size, &decoded);
	name_size = strcspn(decoded.data, "=[");
	name = fold(decoded.data, name_size);
	if (memmem(decoded.data, decoded.size, TOKEN_PREFIX, strlen(TOKEN_PREFIX)))
		return refusal_deny(refusal, 403, "foreign_credential",
		                    "a token may not stand in a query");
	if (is_among(&name, credential_parameters))
		return refusal_deny(
			refusal, 403, "foreign_credential",
			"the parameter %s is a credential, and only the broker's own passes",
			name.text);
	/* Plain `method` is an honest name; `_method` and `$httpMethod` are not. */
	if ((!strcmp(name.text, "method") && name_size != name.size) ||
	    !strcmp(name.text, "httpmethod") || is_among(&name, override_headers))
		return refusal_deny(refusal, 403, "override",
		                    "the parameter %s could change what the request means",
		                    name.text);
	return true;
}

bool screen_request(const struct exchange *exchange, const struct account *account,
                    struct refusal *refusal)
{
	if (strstr(exchange->path, TOKEN_PREFIX))
		return refusal_deny(refusal, 403, "foreign_credential",
		                    "a token may not stand in a path");
	for (size_t i = 0; i < exchange->request->count; i++)
		if (!screen_header(exchange, &exchange->request->items[i], account, refusal))
			return false;
	for (const char *at = exchange->query; *(at += strspn(at, "&;")); at += strcspn(at, "&;"))
		if (!screen_parameter(at, strcspn(at, "&;"), refusal))
			return false;
	return true;
}
