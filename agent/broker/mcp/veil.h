/* SPDX-License-Identifier: Apache-2.0 */
/* Takes secrets out of what a server says: the broker's, those of a known shape, the policy's. */
#pragma once

#include "agent/broker/mcp/rpc.h"
#include "schemas/tool_terms.pb-c.h"

/* For one message's patterns. What they have not searched by then is hidden whole. */
#define VEIL_STEPS_MAX 50000000

struct veil {
	const Terms__ToolServer *server;
	const Terms__Tool *tool; /* NULL: the patterns of every tool hold */
	/* Overwrites the broker's secrets in place, and says whether there were any. */
	bool (*mask)(char *text, size_t size);
};

/* Changes an object in place. Returns whether anything was hidden. */
bool veil_object(const struct veil *veil, json_t *object);
