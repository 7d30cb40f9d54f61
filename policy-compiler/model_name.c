/* SPDX-License-Identifier: Apache-2.0 */
#include "policy-compiler/model_name.h"

#include <ctype.h>
#include <string.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/text.h"
#include "policy-compiler/values.h"

#define DEFAULT_HOST "registry.ollama.ai"
#define DEFAULT_SPACE "library"

int model_parse_digest(const char *text, struct model_digest *out, struct error *err)
{
	snprintf(out->text, sizeof(out->text), "%s", text);
	if (strlen(text) >= sizeof(out->text) || !policy_is_digest(text_lower(out->text)))
		return error_set(err, EINVAL,
		                 "'%.80s' is no digest, which is 'sha256:' and 64 hex digits",
		                 text);
	return 0;
}

static bool copy_part(char *out, size_t size, const char *part, const char *punctuation)
{
	if (!*part || strlen(part) >= size)
		return false;
	for (const char *at = part; *at; at++)
		if (!strchr(DIGITS LOWER_CASE "_", tolower((unsigned char)*at)) &&
		    (at == part || !strchr(punctuation, *at)))
			return false;
	memcpy(out, part, strlen(part) + 1);
	return true;
}

/* Cuts off what follows the last slash. *rest is NULL once all is taken. */
static char *take_last(char **rest)
{
	char *slash = *rest ? strrchr(*rest, '/') : NULL;

	if (!slash)
		return TAKE_PTR(*rest);
	*slash = '\0';
	return slash + 1;
}

static void spell(struct model_name *name)
{
	char *at = name->text;

	text_lower(name->host);
	if (strcmp(name->host, DEFAULT_HOST) != 0)
		at += sprintf(at, "%s/", name->host);
	if (at != name->text || strcasecmp(name->space, DEFAULT_SPACE) != 0)
		at += sprintf(at, "%s/", name->space);
	else
		text_lower(name->space);
	sprintf(at, "%s:%s", name->model, name->tag);
	memcpy(name->key, name->text, sizeof(name->key));
	text_lower(name->key);
}

int model_parse_name(const char *text, struct model_name *out, struct error *err)
{
	const char *pin = strchrnul(text, '@');
	_cleanup_free_ char *copy = xstrndup(text, pin - text);
	char *host = copy, *tag = take_last(&host);
	const char *space = take_last(&host), *model = strsep(&tag, ":");

	*out = (struct model_name){};
	if (!copy_part(out->host, sizeof(out->host), host ?: DEFAULT_HOST, "-.:") ||
	    !copy_part(out->space, sizeof(out->space), space ?: DEFAULT_SPACE, "-") ||
	    !copy_part(out->model, sizeof(out->model), model, "-.") ||
	    !copy_part(out->tag, sizeof(out->tag), tag ?: "latest", "-."))
		return error_set(
			err, EINVAL,
			"'%.120s' cannot name a model; write [[HOST/]NAMESPACE/]MODEL[:TAG], "
			"as in 'smollm2:135m', with up to %d characters in a part",
			text, MODEL_PART_MAX);
	spell(out);
	return *pin ? model_parse_digest(pin + 1, &out->pin, err) : 0;
}
