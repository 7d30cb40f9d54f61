/* SPDX-License-Identifier: Apache-2.0 */
/* The headers in which MCP 2026-07-28 repeats parts of a request. */
#pragma once

#include "agent/broker/mcp/rpc.h"
#include "base/strings.h"

/* Adds name, value, name, value... `input_schema`, which may be NULL, marks the arguments. */
void mirror_headers(const json_t *request, const json_t *input_schema, struct strings *out);
/* Whether a client's Mcp-Method and Mcp-Name, "" where it gave none, say what its body says. */
bool mirror_agrees(const json_t *message, const char *method, const char *name);
