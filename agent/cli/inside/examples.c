/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/cli/help.h"

static const struct cli_example examples[] = {
	{ "", "See what this sandbox's token allows", "corpoclaw token show" },
	{ "token show", "See what this sandbox's token allows", "corpoclaw token show" },
	{ "token narrow", "Give a sub-agent one host, to read, for ten minutes",
	  "corpoclaw token narrow --host api.github.com --request 'GET /**' --ttl 10m -- "
	  "./helper" },
	{ "phase", "Fetch a model, and then give up the network for good",
	  "ollama pull llama3.2 && corpoclaw phase next" },
	{ "mcp", "As the command of a stdio server, in an MCP client's settings",
	  "corpoclaw mcp tickets.mcp.internal" },
	{},
};

const struct cli_example *const cli_examples[] = { examples, NULL };
