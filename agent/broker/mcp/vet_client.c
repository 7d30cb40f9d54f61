/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/broker/mcp/vet.h"

#define SHORT_TEXT_MAX 128
#define CURSOR_MAX 4096

static const struct method {
	const char *name;
	const char *right; /* that `methods` must name; NULL for none */
	const char *members[4];
} methods[] = {
	{ "initialize", NULL, { "protocolVersion" } },
	{ "server/discover", NULL, {} },
	{ "ping", NULL, {} },
	{ "logging/setLevel", NULL, { "level" } },
	{ "subscriptions/listen", NULL, {} },
	{ "tools/list", NULL, { "cursor" } },
	{ "tools/call", NULL, { "name", "arguments", "requestState", "inputResponses" } },
	{ "notifications/initialized", NULL, {} },
	{ "notifications/cancelled", NULL, { "requestId" } },
	{ "notifications/roots/list_changed", "roots/list", {} },
	{ "completion/complete", "completion/complete", { "ref", "argument", "context" } },
	{ "prompts/list", "prompts/list", { "cursor" } },
	{ "prompts/get", "prompts/get", { "name", "arguments", "requestState", "inputResponses" } },
	{ "resources/list", "resources/list", { "cursor" } },
	{ "resources/templates/list", "resources/templates/list", { "cursor" } },
	{ "resources/read", "resources/read", { "uri", "requestState", "inputResponses" } },
	{ "resources/subscribe", "resources/subscribe", { "uri" } },
	{ "resources/unsubscribe", "resources/subscribe", { "uri" } },
};

static const struct method *find_method(const json_t *message)
{
	for (size_t i = 0; i < ARRAY_SIZE(methods); i++)
		if (rpc_is(message, methods[i].name))
			return &methods[i];
	return NULL;
}

bool vet_is_extra(const json_t *request)
{
	const struct method *method = find_method(request);

	return method && method->right;
}

static void copy_text(json_t *to, const json_t *from, const char *key)
{
	const json_t *text = json_object_get(from, key);

	if (json_is_string(text) && json_string_length(text) <= SHORT_TEXT_MAX)
		json_copy_member(to, from, key);
}

static json_t *vet_identity(const json_t *client)
{
	json_t *kept = json_pack("{ss, ss}", "name", "", "version", "");

	copy_text(kept, client, "name");
	copy_text(kept, client, "version");
	return kept;
}

/* A server that is not offered what the policy refuses does without. */
static json_t *vet_capabilities(const Terms__ToolServer *server, const json_t *offered)
{
	static const char *const rights[][2] = { { "elicitation", "elicitation/create" },
		                                 { "roots", "roots/list" },
		                                 { "sampling", "sampling/createMessage" } };
	json_t *kept = json_object();

	for (size_t i = 0; i < ARRAY_SIZE(rights); i++)
		if (vet_names(server, rights[i][1]))
			json_copy_member(kept, offered, rights[i][0]);
	return kept;
}

/* No schema looks at `_meta`, so only what the protocol itself needs goes on. */
static json_t *vet_meta(const Terms__ToolServer *server, const json_t *meta)
{
	json_t *kept = json_object();

	if (rpc_is_traceparent(json_plain_string(json_object_get(meta, "traceparent"))))
		json_copy_member(kept, meta, "traceparent");
	if (rpc_is_id(json_object_get(meta, "progressToken")))
		json_copy_member(kept, meta, "progressToken");
	if (!json_object_get(meta, META_VERSION))
		return kept;
	json_copy_member(kept, meta, META_VERSION);
	copy_text(kept, meta, META_LOG_LEVEL);
	json_object_set_new(kept, META_CAPABILITIES,
	                    vet_capabilities(server, json_object_get(meta, META_CAPABILITIES)));
	if (json_object_get(meta, META_CLIENT))
		json_object_set_new(kept, META_CLIENT,
		                    vet_identity(json_object_get(meta, META_CLIENT)));
	return kept;
}

static json_t *vet_subscriptions(const Terms__ToolServer *server, const json_t *wanted)
{
	static const char *const flags[][2] = { { "toolsListChanged", NULL },
		                                { "promptsListChanged", "prompts/list" },
		                                { "resourcesListChanged", "resources/list" } };
	json_t *kept = json_object();

	for (size_t i = 0; i < ARRAY_SIZE(flags); i++)
		if (json_is_true(json_object_get(wanted, flags[i][0])) &&
		    (!flags[i][1] || vet_names(server, flags[i][1])))
			json_object_set_new(kept, flags[i][0], json_true());
	if (vet_names(server, "resources/subscribe"))
		json_copy_member(kept, wanted, "resourceSubscriptions");
	return kept;
}

static bool member_is_right(const Terms__ToolServer *server, const char *key, const json_t *value)
{
	if (!strcmp(key, "protocolVersion"))
		return rpc_is_version(json_plain_string(value));
	if (!strcmp(key, "requestId"))
		return rpc_is_id(value);
	if (!strcmp(key, "inputResponses"))
		return json_is_object(value) &&
		       (!json_object_size(value) || vet_names(server, "elicitation/create") ||
		        vet_names(server, "roots/list") ||
		        vet_names(server, "sampling/createMessage"));
	if (!strcmp(key, "cursor") || !strcmp(key, "name") || !strcmp(key, "level"))
		return json_is_string(value) &&
		       json_string_length(value) <= (*key == 'c' ? CURSOR_MAX : SHORT_TEXT_MAX);
	if (!strcmp(key, "uri") || !strcmp(key, "requestState"))
		return json_is_string(value);
	return json_is_object(value);
}

static int copy_members(const Terms__ToolServer *server, const struct method *method,
                        const json_t *message, json_t *params, struct error *err)
{
	const json_t *version = rpc_meta(message, META_VERSION);

	if (version && !rpc_is_version(json_plain_string(version)))
		return error_set(err, EINVAL, "the protocol's version is not a date");
	for (size_t i = 0; i < ARRAY_SIZE(method->members) && method->members[i]; i++) {
		const char *key = method->members[i];
		json_t *value = rpc_param(message, key);

		if (!value || json_is_null(value))
			continue;
		if (!member_is_right(server, key, value))
			return error_set(err, EINVAL, "'%s' is malformed, too long or not allowed",
			                 key);
		json_object_set(params, key, value);
	}
	if (rpc_is(message, "tools/call") && !json_object_get(params, "name"))
		return error_set(err, EINVAL, "the call names no tool");
	return 0;
}

json_t *vet_request(const Terms__ToolServer *server, const json_t *message, int *code,
                    struct error *err)
{
	const struct method *method = find_method(message);
	json_auto_t *meta = vet_meta(server, rpc_param(message, "_meta"));
	json_auto_t *params = json_object();

	*code = RPC_NO_SUCH_METHOD;
	if (!method || (method->right && !vet_names(server, method->right)) ||
	    !strncmp(method->name, "notifications/", 14) !=
	            (rpc_kind(message) == RPC_NOTIFICATION)) {
		error_format(err, 0, "the policy does not allow the method '%.80s'",
		             rpc_method(message));
		return NULL;
	}
	*code = RPC_INVALID_PARAMS;
	if (json_check_plain(message, err) < 0 ||
	    copy_members(server, method, message, params, err) < 0)
		return NULL;
	if (rpc_is(message, "initialize")) {
		json_object_set_new(params, "capabilities",
		                    vet_capabilities(server, rpc_param(message, "capabilities")));
		json_object_set_new(params, "clientInfo",
		                    vet_identity(rpc_param(message, "clientInfo")));
	} else if (rpc_is(message, "subscriptions/listen")) {
		json_object_set_new(params, "notifications",
		                    vet_subscriptions(server, rpc_param(message, "notifications")));
	} else if (rpc_is(message, "tools/call") && !json_object_get(params, "arguments")) {
		json_object_set_new(params, "arguments", json_object());
	}
	if (json_object_size(meta))
		json_object_set(params, "_meta", meta);
	return rpc_call(method->name, json_object_size(params) ? json_incref(params) : NULL);
}
