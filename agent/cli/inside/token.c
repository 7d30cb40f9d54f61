/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/cli/inside/commands.h"
#include "agent/cli/token_holder.h"

int inside_token(int argc, char **argv)
{
	static const struct cli_command commands[] = { TOKEN_HOLDER_COMMANDS, {} };

	return cli_dispatch("corpoclaw token", commands, argc, argv);
}
