/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/token/grant.h"

#include <ctype.h>

#include "agent/token/caveat.h"
#include "base/alloc.h"
#include "base/text.h"
#include "policy-compiler/requests.h"

#define VALUE_MAX 1000

const char *const grant_words[GRANT_PART_COUNT] = {
	"host", "request", "tool", "effect", "repository", "ref",
};

/* Each returns advice if the value is wrong, and may change it in place. */

static const char *tidy_host(char *name)
{
	size_t length = strlen(name);

	text_lower(name);
	if (length > 1 && name[length - 1] == '.')
		name[length - 1] = '\0';
	if (name[strspn(name, "abcdefghijklmnopqrstuvwxyz0123456789-_.")])
		return "write one exact name, such as api.example.com";
	return NULL;
}

static const char *tidy_name(const char *name)
{
	const char *star = strchr(name, '*');

	if (strchr(name, ' ') || (star && star[1]))
		return "write one name, or the start of some with a '*' at its end";
	return NULL;
}

static const char *tidy_repository(char *name)
{
	size_t length = strlen(name);

	text_lower(name);
	if (length > strlen(".git") && !strcmp(name + length - strlen(".git"), ".git"))
		name[length - strlen(".git")] = '\0';
	if (*name == '/' || strchr(name, ':'))
		return "write its path on the host, such as team/app";
	return tidy_name(name);
}

static const char *tidy_effect(char *effect)
{
	text_lower(effect);
	if (!strcmp(effect, "read") || !strcmp(effect, "write") || !strcmp(effect, "external"))
		return NULL;
	return "write read, write or external";
}

static const char *tidy(enum grant_part part, char *value)
{
	for (const char *at = value; *at; at++)
		if (iscntrl((unsigned char)*at))
			return "it has a control character";
	if (!*value || strlen(value) > VALUE_MAX)
		return "write 1 to 1,000 characters";
	if (part == GRANT_HOST)
		return tidy_host(value);
	if (part == GRANT_REQUEST)
		return NULL;
	if (part == GRANT_EFFECT)
		return tidy_effect(value);
	if (part == GRANT_REPOSITORY)
		return tidy_repository(value);
	if (part == GRANT_REF && strcmp(value, "*") != 0 && !text_starts_with(value, "refs/"))
		return "write it in full, such as refs/heads/main";
	return tidy_name(value);
}

int grant_add(struct grant *grant, enum grant_part part, const char *value, struct error *err)
{
	_cleanup_free_ char *copy = xstrdup(value);
	_cleanup_buffer_ struct buffer request = {};
	const char *advice = tidy(part, copy);

	if (advice)
		return error_set(err, EINVAL, "'%.80s' is no %s; %s", value, grant_words[part],
		                 advice);
	if (part == GRANT_REQUEST && policy_parse_request(copy, &request, err) < 0)
		return -EINVAL;
	if (request.size > VALUE_MAX)
		return error_set(err, EINVAL, "a request has at most %d bytes", VALUE_MAX);
	strings_add(&grant->parts[part], request.size ? buffer_take(&request) : TAKE_PTR(copy));
	return 0;
}

void grant_caveats(const struct grant *grant, struct strings *out)
{
	const struct strings *names = &grant->parts[GRANT_HOST];
	struct buffer hosts = {}, terms = {};

	for (size_t i = 0; i < names->count; i++)
		buffer_printf(&hosts, "%s%s", i ? CAVEAT_SEPARATOR : CAVEAT_HOST, names->items[i]);
	if (hosts.size)
		strings_add(out, buffer_take(&hosts));
	for (enum grant_part part = GRANT_REQUEST; part < GRANT_PART_COUNT; part++)
		for (size_t i = 0; i < grant->parts[part].count; i++)
			buffer_printf(&terms, "%s%s %s",
			              terms.size ? CAVEAT_SEPARATOR : CAVEAT_ONLY,
			              grant_words[part], grant->parts[part].items[i]);
	if (terms.size)
		strings_add(out, buffer_take(&terms));
}

void grant_free(struct grant *grant)
{
	for (size_t i = 0; i < GRANT_PART_COUNT; i++)
		strings_free(&grant->parts[i]);
}
