/* SPDX-License-Identifier: Apache-2.0 */
/* Looking things up in a tool server's terms. */
#include "policy-compiler/tools.h"

#include <ctype.h>
#include <string.h>

static int compare_with_tool(const void *name, const void *tool)
{
	return strcmp(name, (*(Terms__Tool *const *)tool)->name);
}

const Terms__Tool *tools_find(const Terms__ToolServer *server, const char *name)
{
	Terms__Tool **found = NULL;

	if (server->n_tools)
		found = (Terms__Tool **)bsearch(name, (void *)server->tools, server->n_tools,
		                                sizeof(*found), compare_with_tool);
	return found ? *found : NULL;
}

const char *tool_effect_name(Terms__Effect effect)
{
	if (effect == TERMS__EFFECT__EFFECT_READ)
		return "read";
	return effect == TERMS__EFFECT__EFFECT_WRITE ? "write" : "external";
}

bool tools_path_is_near(const Terms__ToolServer *server, const char *path)
{
	size_t length = strlen(server->path);

	if (length == 1)
		return !path[1] || path[1] == ';';
	length -= server->path[length - 1] == '/';
	return !strncasecmp(path, server->path, length) && !isalnum((unsigned char)path[length]) &&
	       path[length] != '-' && path[length] != '_';
}

bool tools_are_among(const Terms__ToolServer *server, struct requests requests)
{
	for (size_t i = 0; i < requests.count; i++)
		if (request_matches(requests.items[i], "POST", server->path))
			return true;
	return false;
}
