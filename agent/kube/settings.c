/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/kube/settings.h"

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/text.h"
#include "policy-compiler/node.h"
#include "policy-compiler/values.h"

#define OBJECT_NAME_MAX 253
#define TIMEOUT_MAX_MS 60000
#define SCHEME "https://"

bool kube_is_name(const char *text)
{
	size_t length = strspn(text, LOWER_CASE DIGITS "-.");

	return length && length <= OBJECT_NAME_MAX && !text[length] && !strchr("-.", *text);
}

static int parse_name(const char *text, char **out, struct error *err)
{
	*out = xstrdup(text);
	if (!kube_is_name(text))
		return error_set(err, EINVAL,
		                 "'%s' is not a Kubernetes name; use lower-case letters, digits, "
		                 "'-' and '.'",
		                 text);
	return 0;
}

static int parse_server(const char *text, char **out, struct error *err)
{
	size_t length = strlen(text);

	while (length && text[length - 1] == '/')
		length--;
	*out = xstrndup(text, length);
	if (strncasecmp(*out, SCHEME, strlen(SCHEME)) != 0 || strpbrk(text, "@?# "))
		return error_set(err, EINVAL, "'server' is not of the form " SCHEME "HOST:PORT");
	return 0;
}

static int parse_timeout(const char *text, uint64_t *ms, struct error *err)
{
	int r = policy_parse_duration(text, ms, err);

	if (!r && (!*ms || *ms > TIMEOUT_MAX_MS))
		return error_set(err, EINVAL, "'%s' is not above zero and within a minute", text);
	return r;
}

static void read_exempt(struct draft *draft, const struct node *node, struct strings *out)
{
	struct node_list list = node_list(draft, node);

	if (!node)
		strings_add(out, xstrdup("kube-system"));
	for (size_t i = 0; i < list.count; i++) {
		char *name = NULL;

		if (NODE_PARSE(draft, list.items[i], "a namespace", parse_name, &name))
			strings_add(out, TAKE_PTR(name));
		free(name);
	}
}

void kube_config_read(struct draft *draft, const struct node *node, struct kube_config *out)
{
	const struct node *server = NULL, *ca = NULL, *token = NULL, *name = NULL, *exempt = NULL,
			  *timeout = NULL, *cache = NULL;

	if (!node)
		return;
	NODE_FIELDS(draft, node, "'kubernetes'", { "server", &server }, { "ca_file", &ca },
	            { "token_file", &token }, { "node", &name }, { "exempt_namespaces", &exempt },
	            { "timeout", &timeout }, { "cache_for", &cache });
	if (!server || !ca || !token || !name) {
		draft_fail(draft, &node->place,
		           "'kubernetes' needs 'server', 'ca_file', 'token_file' and 'node'");
		return;
	}
	NODE_PARSE(draft, server, "'server'", parse_server, &out->server);
	NODE_PARSE(draft, ca, "'ca_file'", policy_parse_absolute_path, &out->ca_file);
	NODE_PARSE(draft, token, "'token_file'", policy_parse_absolute_path, &out->token_file);
	NODE_PARSE(draft, name, "'node'", parse_name, &out->node);
	read_exempt(draft, exempt, &out->exempt_namespaces);
	out->timeout_ms = 10000;
	out->cache_ms = 3600000;
	if (timeout)
		NODE_PARSE(draft, timeout, "'timeout'", parse_timeout, &out->timeout_ms);
	if (cache)
		NODE_PARSE(draft, cache, "'cache_for'", policy_parse_duration, &out->cache_ms);
}

void kube_config_free(struct kube_config *config)
{
	free(TAKE_PTR(config->server));
	free(TAKE_PTR(config->ca_file));
	free(TAKE_PTR(config->token_file));
	free(TAKE_PTR(config->node));
	strings_free(&config->exempt_namespaces);
}

bool kube_namespace_is_exempt(const struct kube_config *config, const char *name)
{
	return strings_have(&config->exempt_namespaces, name);
}
