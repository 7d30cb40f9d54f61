/* SPDX-License-Identifier: Apache-2.0 */
/* What a sandbox with a broker or phases has on its PATH as `corpoclaw`. It has no rights of its
 * own. */
#include <string.h>

#include "agent/cli/cli.h"
#include "agent/cli/inside/commands.h"

static const struct cli_command commands[] = {
	{ "token", inside_token, "show this sandbox's token, or narrow it for a sub-agent" },
	{ "mcp", inside_mcp, "be one of the policy's tool servers, on stdio" },
	{ "phase", inside_phase, "show this sandbox's phase, or move on to the next" },
	{ "ssh-agent", inside_ssh_agent, NULL },
	{},
};

int inside_execute(char **words)
{
	execvp(*words, words);
	return cli_fail(errno == ENOENT ? 127 : 126, "%s: %s", *words, strerror(errno));
}

int main(int argc, char **argv)
{
	return cli_main(commands, argc, argv);
}
