/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/broker/mcp/vet.h"

static bool is_pinned(const Terms__Tool *tool, const json_t *definition, struct json_hash *hash)
{
	*hash = json_hash(definition);
	return words_have(tool->pins, tool->n_pins, hash->text);
}

int vet_find_definition(const Terms__Tool *tool, const json_t *page, json_t **out,
                        struct json_hash *seen)
{
	json_t *definition;
	int r = -ENOENT;
	size_t i;

	json_array_foreach(json_object_get(page, "tools"), i, definition) {
		if (!json_is_word(json_object_get(definition, "name"), tool->name))
			continue;
		if (!is_pinned(tool, definition, seen))
			return -EPERM;
		*out = definition;
		r = 0;
	}
	return r;
}

static json_t *pinned_tools(const Terms__ToolServer *server, const json_t *offered,
                            const struct listing *listing)
{
	json_t *kept = json_array(), *definition;
	size_t i;

	json_array_foreach(offered, i, definition) {
		const char *name = json_plain_string(json_object_get(definition, "name"));
		const Terms__Tool *tool = name ? tools_find(server, name) : NULL;
		struct json_hash hash;

		if (tool && !is_pinned(tool, definition, &hash))
			listing->changed(listing->context, tool, hash.text);
		else if (tool && listing->shows(listing->context, tool))
			json_array_append(kept, definition);
	}
	return kept;
}

/* The list ends with NULL. */
static void keep_only(json_t *object, const char *const *keys)
{
	json_auto_t *kept = json_object();

	for (; *keys; keys++)
		json_copy_member(kept, object, *keys);
	json_object_clear(object);
	json_object_update(object, kept);
}

#define KEEP_ONLY(object, ...) keep_only(object, (const char *const[]){ __VA_ARGS__, NULL })

static bool names_one_of(const Terms__ToolServer *server, const char *family)
{
	for (size_t i = 0; i < server->n_methods; i++)
		if (!strncmp(server->methods[i], family, strlen(family)))
			return true;
	return false;
}

/* The instructions go to the model as a tool's description does, and no pin covers them. */
static void vet_greeting(const Terms__ToolServer *server, json_t *result)
{
	json_t *capabilities = json_object_get(result, "capabilities");

	KEEP_ONLY(result, "protocolVersion", "supportedVersions", "capabilities", "serverInfo",
	          "resultType", "ttlMs", "cacheScope", "_meta",
	          server->instructions ? "instructions" : NULL);
	KEEP_ONLY(capabilities, "tools", "logging", "prompts", "resources", "completions");
	if (!names_one_of(server, "prompts/"))
		json_object_del(capabilities, "prompts");
	if (!names_one_of(server, "resources/"))
		json_object_del(capabilities, "resources");
	if (!names_one_of(server, "completion/"))
		json_object_del(capabilities, "completions");
}

static bool may_ask(const Terms__ToolServer *server, const json_t *request)
{
	return (rpc_is(request, "elicitation/create") || rpc_is(request, "roots/list") ||
	        rpc_is(request, "sampling/createMessage")) &&
	       vet_names(server, rpc_method(request));
}

int vet_result(const Terms__ToolServer *server, const char *method, json_t *result,
               const struct listing *listing, struct error *err)
{
	json_t *requests = json_object_get(result, "inputRequests"), *request;
	const char *key;

	json_object_foreach(result, key, request)
		if (json_keys_alike(key, "inputRequests") && strcmp(key, "inputRequests") != 0)
			return error_set(err, EPROTO, "the server's 'inputRequests' is misspelt");
	if (requests && !json_is_object(requests) && !json_is_null(requests))
		return error_set(err, EPROTO, "the server's 'inputRequests' is malformed");
	json_object_foreach(requests, key, request)
		if (!may_ask(server, request))
			return error_set(
				err, EPERM,
				"the server asks for input by a method that the policy does "
				"not allow");
	if (!strcmp(method, "initialize") || !strcmp(method, "server/discover")) {
		vet_greeting(server, result);
	} else if (!strcmp(method, "tools/list")) {
		KEEP_ONLY(result, "tools", "nextCursor", "resultType", "ttlMs", "cacheScope",
		          "_meta");
		json_object_set_new(
			result, "tools",
			pinned_tools(server, json_object_get(result, "tools"), listing));
		/* The list now depends on who asked. */
		if (json_object_get(result, "cacheScope"))
			json_object_set_new(result, "cacheScope", json_string("private"));
	}
	return 0;
}

bool vet_passes(const Terms__ToolServer *server, const json_t *message)
{
	static const char *const notifications[][2] = {
		{ "notifications/progress", NULL },
		{ "notifications/message", NULL },
		{ "notifications/tools/list_changed", NULL },
		{ "notifications/subscriptions/acknowledged", NULL },
		{ "notifications/prompts/list_changed", "prompts/list" },
		{ "notifications/resources/list_changed", "resources/list" },
		{ "notifications/resources/updated", "resources/subscribe" },
		{ "notifications/elicitation/complete", "elicitation/create" },
	};

	if (rpc_kind(message) == RPC_REQUEST)
		return may_ask(server, message);
	for (size_t i = 0; i < ARRAY_SIZE(notifications); i++)
		if (rpc_is(message, notifications[i][0]))
			return !notifications[i][1] || vet_names(server, notifications[i][1]);
	return false;
}
