/* SPDX-License-Identifier: Apache-2.0 */
#include <ctype.h>
#include <string.h>

#include "base/alloc.h"
#include "base/text.h"
#include "policy-compiler/values.h"
#include "schemas/address_text.h"

#define NAME_LENGTH_MAX 253
#define LABEL_LENGTH_MAX 63

static bool is_address(const char *text)
{
	const char *start = text + (*text == '[');
	_cleanup_free_ char *bare = xstrndup(start, strcspn(start, "/]"));
	struct address address;

	return address_parse(bare, &address);
}

/* Things that people write where a name belongs. */
static int refuse_lookalike(const char *text, struct error *err)
{
	const char *scheme = strstr(text, "://"), *colon = strchr(text, ':');
	const char *host = scheme ? scheme + 3 : text;

	if (strchr(text, '*') || *text == '.')
		return error_set(
			err, EINVAL,
			"'%.80s': wildcards and suffixes are refused, because anyone who gets a "
			"name under one gets your data; list each exact name",
			text);
	if (is_address(text))
		return error_set(
			err, EINVAL,
			"'%.80s' is an IP address, not a name; an allow rule takes it as 'cidr:'",
			text);
	if (strchr(text, '/')) {
		const char *at = memrchr(host, '@', strcspn(host, "/"));

		host = at ? at + 1 : host;
		return error_set(err, EINVAL,
		                 "a URL in place of a name; write only the host, '%.*s'",
		                 (int)MIN(strcspn(host, "/:?#"), NAME_LENGTH_MAX), host);
	}
	if (colon && colon[1] && !colon[1 + strspn(colon + 1, DIGITS)])
		return error_set(
			err, EINVAL,
			"'%.80s' has a port in it; write the name alone, and 'ports: [%.8s]'", text,
			colon + 1);
	for (const char *at = text; *at; at++)
		if (*at & 0x80)
			return error_set(
				err, EINVAL,
				"'%.80s' is not ASCII; remove any invisible character, and write "
				"an international name in punycode (xn--...)",
				text);
	return 0;
}

static const char *label_fault(const char *label, size_t length, bool last)
{
	if (!length)
		return "it has an empty label";
	if (length > LABEL_LENGTH_MAX)
		return "a label is longer than 63 characters";
	if (strspn(label, LOWER_CASE DIGITS "-_") < length)
		return "write one name, of letters, digits, '-', '_' and '.'";
	if (label[0] == '-' || label[length - 1] == '-')
		return "a label starts or ends with '-'";
	if (last && strspn(label, DIGITS) == length)
		return "it ends in a number, and an IP address belongs under 'cidr'";
	return NULL;
}

int policy_parse_name(const char *text, char out[static NAME_SIZE], struct error *err)
{
	size_t length = strlen(text);
	int r = refuse_lookalike(text, err);

	if (r < 0)
		return r;
	if (length && text[length - 1] == '.')
		length--;
	if (length > NAME_LENGTH_MAX)
		return error_set(err, EINVAL,
		                 "'%.40s...' is too long; a name has at most %d characters", text,
		                 NAME_LENGTH_MAX);
	for (size_t i = 0; i < length; i++)
		out[i] = (char)tolower((unsigned char)text[i]);
	out[length] = '\0';

	for (const char *label = out;; label += length + 1) {
		const char *fault;

		length = strcspn(label, ".");
		fault = label_fault(label, length, !label[length]);
		if (fault)
			return error_set(err, EINVAL, "'%.80s' is not a host name: %s", text,
			                 fault);
		if (!label[length])
			break;
	}
	if (!strcmp(out, "localhost"))
		return error_set(
			err, EINVAL,
			"'localhost' is the sandbox's own loopback, which needs no rule; the "
			"host's cannot be allowed");
	return 0;
}

bool policy_is_digest(const char *text)
{
	const size_t prefix = strlen("sha256:"), digits = 2 * (size_t)POLICY_DIGEST_SIZE;

	return text_starts_with(text, "sha256:") &&
	       strspn(text + prefix, DIGITS "abcdef") == digits && !text[prefix + digits];
}
