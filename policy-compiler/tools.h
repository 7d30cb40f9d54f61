/* SPDX-License-Identifier: Apache-2.0 */
/* A rule's `broker.mcp`. */
#pragma once

#include <jansson.h>

#include "policy-compiler/terms.h"
#include "policy-compiler/words.h"

#define TOOLS_MAX 1024
#define TOOL_NAME_MAX 128
#define TOOL_LIST_MAX 64 /* of pins, patterns, or a command's words */
#define TOOL_SCHEMA_MAX 65536
#define TOOL_RESULT_USUAL (1U << 20)
#define TOOL_RESULT_MAX (8U << 20)

/* Sets terms->mcp. It comes after `requests`, which must leave no way round it. */
void draft_read_tools(struct draft *draft, const struct node *node, const struct node *requests,
                      Terms__Terms *terms);
/* read_schema.c: as canonical JSON, kept in the policy. */
char *node_json_schema(struct draft *draft, const struct node *node);
/* Sets both->mcp. False if the two have nothing in common. */
bool meet_tools(const Terms__Terms *a, const Terms__Terms *b, struct arena *arena,
                Terms__Terms *both);

/* NULL if the policy does not list it. */
const Terms__Tool *tools_find(const Terms__ToolServer *server, const char *name);
const char *tool_effect_name(Terms__Effect effect);
/* Whether a server might take `path` for its endpoint: /MCP, /mcp/, /mcp;x or /mcp.json. */
bool tools_path_is_near(const Terms__ToolServer *server, const char *path);
/* Whether one of the patterns takes a POST to the endpoint. */
bool tools_are_among(const Terms__ToolServer *server, struct requests requests);
