/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/identity/name.h"

#include <ctype.h>

#include "base/alloc.h"
#include "base/text.h"
#include "policy-compiler/values.h"

/* SPIFFE forbids '%', so '_' takes its place. It also forbids the segments "." and "..". */
static void append_pair(struct buffer *id, const char *word, const char *name)
{
	bool only_dots = !name[strspn(name, ".")];

	if (*name)
		buffer_printf(id, "/%s/", word);
	for (; *name; name++) {
		if (isalnum((unsigned char)*name) || *name == '-' || (*name == '.' && !only_dots))
			buffer_append(id, name, 1);
		else
			buffer_printf(id, "_%02X", (unsigned char)*name);
	}
}

char *spiffe_id_of(const char *trust_domain, const char *tenant, const char *task,
                   const char *sandbox)
{
	struct buffer id = {};

	buffer_printf(&id, SPIFFE_SCHEME "%s", trust_domain);
	append_pair(&id, "tenant", tenant);
	append_pair(&id, "task", task);
	append_pair(&id, "sandbox", sandbox);
	return buffer_take(&id);
}

int spiffe_parse_trust_domain(const char *text, char **out, struct error *err)
{
	size_t skipped =
		strncasecmp(text, SPIFFE_SCHEME, strlen(SPIFFE_SCHEME)) ? 0 : strlen(SPIFFE_SCHEME);
	_cleanup_free_ char *name = xstrdup(text + skipped);
	size_t length = strlen(name);

	text_lower(name);
	/* Go's X.509 parser refuses a URI whose host has an empty label. */
	if (!length || length > TRUST_DOMAIN_MAX || name[strspn(name, LOWER_CASE DIGITS "._-")] ||
	    *name == '.' || name[length - 1] == '.' || strstr(name, ".."))
		return error_set(err, EINVAL,
		                 "'%.80s' is no trust domain; write a name such as example.com, of "
		                 "%d bytes at most",
		                 text, TRUST_DOMAIN_MAX);
	free(*out);
	*out = TAKE_PTR(name);
	return 0;
}
