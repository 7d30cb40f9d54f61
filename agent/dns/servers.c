/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/dns/servers.h"

#include <arpa/inet.h>
#include <arpa/nameser.h>

#include "agent/dns/resolver.h"
#include "base/alloc.h"
#include "base/text.h"

#define BLANKS " \t\r\n"

static bool parse_port(const char *text, int *out)
{
	long port = text[strspn(text, "0123456789")] ? 0 : strtol(text, NULL, 10);

	*out = (int)port;
	return port > 0 && port <= UINT16_MAX;
}

static bool parse_server(const char *text, struct ares_addr_port_node *out)
{
	_cleanup_free_ char *address = NULL;
	const char *rest;

	*out = (struct ares_addr_port_node){ .family = AF_INET6, .udp_port = NS_DEFAULTPORT };
	if (*text == '[') {
		address = xstrndup(text + 1, strcspn(text + 1, "]"));
		rest = text + 1 + strlen(address);
		if (*rest++ != ']')
			return false;
	} else {
		if (strchr(text, ':') == strrchr(text, ':'))
			out->family = AF_INET;
		address = xstrndup(text, strcspn(text, out->family == AF_INET ? ":" : ""));
		rest = text + strlen(address);
	}
	if (*rest && (*rest != ':' || !parse_port(rest + 1, &out->udp_port)))
		return false;
	out->tcp_port = out->udp_port;
	return inet_pton(out->family, address, &out->addr) == 1;
}

int servers_parse(const char *text, struct ares_addr_port_node out[static SERVERS_MAX],
                  struct error *err)
{
	_cleanup_free_ char *copy = xstrdup(text);
	size_t count = 0;
	char *rest = NULL;

	for (char *one = strtok_r(copy, "," BLANKS, &rest); one;
	     one = strtok_r(NULL, "," BLANKS, &rest)) {
		if (count == SERVERS_MAX)
			return error_set(err, EINVAL, "more than %d upstream resolvers",
			                 SERVERS_MAX);
		if (!parse_server(one, &out[count])) {
			_cleanup_free_ char *shown = text_escaped(one);

			return error_set(err, EINVAL,
			                 "'%s' is no resolver's address; write 192.0.2.53, "
			                 "192.0.2.53:5353 or [2001:db8::53]:5353",
			                 shown);
		}
		if (count)
			out[count - 1].next = &out[count];
		count++;
	}
	return count ? 0 : error_set(err, EINVAL, "the list of upstream resolvers is empty");
}

int resolver_check_upstream(const char *upstream, struct error *err)
{
	struct ares_addr_port_node servers[SERVERS_MAX];

	return upstream ? servers_parse(upstream, servers, err) : 0;
}
