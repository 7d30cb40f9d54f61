/* SPDX-License-Identifier: Apache-2.0 */
/* JSON-RPC messages, as MCP has them. */
#pragma once

#include <string.h>

#include "policy-compiler/json/text.h"

#define RPC_REQUEST_MAX (4U << 20)
#define RPC_REPLY_MAX (16U << 20)
#define RPC_VALUES_MAX 500000
#define RPC_ID_MAX 256

#define META_VERSION "io.modelcontextprotocol/protocolVersion"
#define META_CAPABILITIES "io.modelcontextprotocol/clientCapabilities"
#define META_CLIENT "io.modelcontextprotocol/clientInfo"
#define META_LOG_LEVEL "io.modelcontextprotocol/logLevel"
#define META_SUBSCRIPTION "io.modelcontextprotocol/subscriptionId"

enum {
	RPC_PARSE_ERROR = -32700,
	RPC_INVALID_REQUEST = -32600,
	RPC_NO_SUCH_METHOD = -32601,
	RPC_INVALID_PARAMS = -32602,
	RPC_INTERNAL_ERROR = -32603,
	RPC_HEADER_MISMATCH = -32020,
	RPC_UNSUPPORTED_VERSION = -32022,
};

enum rpc_kind {
	RPC_MALFORMED,
	RPC_REQUEST,
	RPC_NOTIFICATION,
	RPC_RESPONSE,
};

/* About how much memory the text takes once it is read. */
size_t rpc_weight(const char *text, size_t size);
/* As json_read(), with a bound on that. */
json_t *rpc_read(const char *text, size_t size, struct error *err);
enum rpc_kind rpc_kind(const json_t *message);
bool rpc_is_id(const json_t *value);

/* Never NULL. */
static inline const char *rpc_method(const json_t *message)
{
	return json_plain_string(json_object_get(message, "method")) ?: "";
}

static inline bool rpc_is(const json_t *message, const char *method)
{
	return !strcmp(rpc_method(message), method);
}

static inline json_t *rpc_param(const json_t *message, const char *name)
{
	return json_object_get(json_object_get(message, "params"), name);
}

static inline json_t *rpc_meta(const json_t *message, const char *name)
{
	return json_object_get(rpc_param(message, "_meta"), name);
}

/* Each takes its last argument, and borrows `id`, which may be NULL. */
json_t *rpc_call(const char *method, json_t *params);
json_t *rpc_result(json_t *id, json_t *result);
json_t *rpc_error(json_t *id, int code, json_t *message);
/* A tool's result that tells the model of a failure. `stateless`: in the form of 2026-07-28. */
json_t *rpc_tool_error(json_t *id, bool stateless, json_t *text);
/* Words of the gateway's own, made valid UTF-8. */
json_t *rpc_words(const char *format, ...) _printf_(1, 2);

/* Copies the member, if it is there. */
void json_copy_member(json_t *to, const json_t *from, const char *key);
bool rpc_is_version(const char *text);
bool rpc_is_traceparent(const char *text);
