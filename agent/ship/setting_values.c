/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/ship/setting_values.h"

#include <arpa/inet.h>
#include <sys/stat.h>

#include "agent/paths/paths.h"
#include "agent/ship/kafka_options.h"
#include "base/alloc.h"
#include "base/file.h"
#include "base/text.h"
#include "evidence/kafka_topic.h"
#include "policy-compiler/values.h"

#define LETTERS_AND_DIGITS "ABCDEFGHIJKLMNOPQRSTUVWXYZ" LOWER_CASE DIGITS
#define CREDENTIAL_PREFIX "credential:"
#define SECRET_SIZE_MAX 16384
#define PEM_SIZE_MAX (1U << 20)

/* Reads the host at *text, and moves past it. */
static bool take_host(const char **text, struct sink_route *route)
{
	bool bracketed = **text == '[';
	const char *start = *text + bracketed;
	size_t size = bracketed ? strcspn(start, "]") : strspn(start, LETTERS_AND_DIGITS "._-");
	_cleanup_free_ char *host = xstrndup(start, size);
	struct in6_addr six;
	struct in_addr four;

	if (bracketed && (!start[size] || inet_pton(AF_INET6, host, &six) != 1))
		return false;
	if (bracketed)
		route->remote |= !IN6_IS_ADDR_LOOPBACK(&six);
	else if (inet_pton(AF_INET, host, &four) == 1)
		route->remote |= ntohl(four.s_addr) >> IN_CLASSA_NSHIFT != IN_LOOPBACKNET;
	else
		route->remote |= strcasecmp(host, "localhost") != 0;
	*text = start + size + bracketed;
	return size;
}

static bool take_port(const char **text)
{
	size_t digits = **text == ':' ? strspn(*text + 1, DIGITS) : 0;
	unsigned long port = digits ? strtoul(*text + 1, NULL, 10) : 0;

	*text += digits ? digits + 1 : 0;
	return port && port <= UINT16_MAX;
}

int sink_parse_endpoint(const char *text, struct sink_route *route, struct error *err)
{
	if (!take_host(&text, route) || !take_port(&text) || *text)
		return error_set(err, EINVAL, "write an address as HOST:PORT or [IPV6]:PORT");
	return 0;
}

int sink_parse_url(const char *text, struct sink_route *route, struct error *err)
{
	route->https = !strncasecmp(text, "https://", strlen("https://"));
	if (!route->https && strncasecmp(text, "http://", strlen("http://")) != 0)
		return error_set(err, EINVAL, "a URL starts with https:// or http://");
	text = strchr(text, '/') + 2;
	if (memchr(text, '@', strcspn(text, "/?#")))
		return error_set(err, EINVAL,
		                 "a URL must hold no user or password; use 'user' and "
		                 "'password_file'");
	if (!take_host(&text, route) || (*text == ':' && !take_port(&text)) ||
	    !strchr("/?", *text) || strpbrk(text, " \\#"))
		return error_set(
			err, EINVAL,
			"write a URL as https://HOST[:PORT][/PATH], without blanks or '#'");
	return 0;
}

int sink_check_name(const char *text, size_t most, struct error *err)
{
	if (text[strspn(text, LETTERS_AND_DIGITS "._-")] || !strspn(text, LETTERS_AND_DIGITS) ||
	    strlen(text) > most)
		return error_set(
			err, EINVAL,
			"'%.80s' is no name: start with a letter or digit, go on with those, "
			"'.', '_' and '-', and use %zu at most",
			text, most);
	return 0;
}

static char *locate(const char *path, const char *configuration)
{
	const char *slash = strrchr(configuration, '/');

	if (text_starts_with(path, CREDENTIAL_PREFIX))
		return paths_service_credential(path + strlen(CREDENTIAL_PREFIX));
	if (*path == '/' || !slash)
		return xstrdup(path);
	return xasprintf("%.*s/%s", (int)(slash - configuration), configuration, path);
}

/* Without a byte order mark, and without blank space at either end. */
static char *read_trimmed(struct draft *draft, const struct node *node, const char *what,
                          size_t limit)
{
	const char *written = node_text(draft, node, what), *start;
	_cleanup_buffer_ struct buffer text = {};
	_cleanup_free_ char *path = NULL;
	struct stat status;
	int r;

	if (!*written)
		return "";
	path = locate(written, node->place.file);
	if (stat(path, &status) < 0)
		r = -errno;
	else
		r = S_ISREG(status.st_mode) ? file_read(AT_FDCWD, path, limit, &text) : -EINVAL;
	/* The name is not quoted: it may be the secret itself, put there by mistake. */
	if (r < 0) {
		draft_fail(draft, &node->place, "cannot read the file that %s names: %s", what,
		           r == -EINVAL ? "it is not a regular file" : strerror(-r));
		return "";
	}
	buffer_extend(&text, 0);
	while (text.size && strchr(" \t\r\n", text.data[text.size - 1]))
		buffer_truncate(&text, text.size - 1);
	start = text.data + text_mark_size(text.data, text.size);
	start += strspn(start, " \t\r\n");
	if (!*start || strlen(text.data) != text.size)
		draft_fail(draft, &node->place, "%s is empty, or is not text", path);
	return (char *)arena_string(&draft->scratch, start);
}

char *node_secret_file(struct draft *draft, const struct node *node, const char *what)
{
	char *secret = read_trimmed(draft, node, what, SECRET_SIZE_MAX);

	for (const char *at = secret; *at; at++)
		if ((unsigned char)*at < ' ')
			draft_fail(draft, &node->place, "the file that %s names must hold one line",
			           what);
	return secret;
}

char *node_pem_file(struct draft *draft, const struct node *node, const char *what)
{
	char *pem = read_trimmed(draft, node, what, PEM_SIZE_MAX);
	_cleanup_free_ char *whole = xasprintf("%s\n", pem);

	if (!*pem)
		return "";
	if (!strstr(pem, "-----BEGIN "))
		draft_fail(draft, &node->place, "the file that %s names is not in PEM form", what);
	return (char *)arena_string(&draft->scratch, whole);
}

char *node_kafka_topic(struct draft *draft, const struct node *node)
{
	const char *pattern = node_text(draft, node, "'topic'");
	struct error cause;

	if (node && kafka_topic_check(pattern, &cause) < 0)
		draft_fail(draft, &node->place, "%s", cause.message);
	return (char *)pattern;
}

char *node_kafka_option(struct draft *draft, const struct pair *pair)
{
	const struct kafka_option *option = NULL;

	if (!NODE_PARSE(draft, pair->key, "'options'", kafka_option_find, &option) || !option)
		return "";
	NODE_PARSE(draft, pair->value, "'options'", kafka_option_check, option);
	return (char *)option->name;
}
