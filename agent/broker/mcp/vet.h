/* SPDX-License-Identifier: Apache-2.0 */
/* What of a message may pass. Nothing here remembers anything. */
#pragma once

#include "agent/broker/mcp/rpc.h"
#include "policy-compiler/tools.h"

/* Whether the policy's `methods` has it. */
static inline bool vet_names(const Terms__ToolServer *server, const char *method)
{
	return words_have(server->methods, server->n_methods, method);
}

/* vet_client.c */

/*
 * A client's request or notification, made anew of the members that its method has, and without its
 * id. NULL, with JSON-RPC's code for it, if it is refused.
 */
json_t *vet_request(const Terms__ToolServer *server, const json_t *message, int *code,
                    struct error *err);
/* Whether it is one of those that only `methods` lets through. */
bool vet_is_extra(const json_t *request);

/* vet_server.c */

struct listing {
	/* Whether the caller may see a tool that the policy has pinned. */
	bool (*shows)(void *context, const Terms__Tool *tool);
	/* A listed tool's definition has another hash. */
	void (*changed)(void *context, const Terms__Tool *tool, const char *hash);
	void *context;
};

/* Changes the result of that method in place. Fails if the result may not pass at all. */
int vet_result(const Terms__ToolServer *server, const char *method, json_t *result,
               const struct listing *listing, struct error *err);
/* A server's request or notification. */
bool vet_passes(const Terms__ToolServer *server, const json_t *message);
/*
 * The tool's definition in one page of a list. -ENOENT if it is not there, and -EPERM with the hash
 * that was seen if any of that name is not pinned.
 */
int vet_find_definition(const Terms__Tool *tool, const json_t *page, json_t **out,
                        struct json_hash *seen);
