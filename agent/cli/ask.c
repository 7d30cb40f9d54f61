/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/cli/ask.h"

#include "agent/cli/cli.h"

int cli_ask(enum client_start start, Corpoclaw__Request *request, Corpoclaw__Reply **reply,
            struct error *err)
{
	_cleanup_(channel_close) struct channel channel = CHANNEL_INIT;
	_cleanup_message_ Corpoclaw__Reply *unwanted = NULL;

	if (reply)
		message_free(TAKE_PTR(*reply));
	return client_call(cli_state_dir(), start, request, &channel, reply ?: &unwanted, err);
}

void cli_log_own_action(Corpoclaw__WorkspaceRequest *action)
{
	struct error err;

	if (cli_ask(CLIENT_START_IF_LOG, AGENT_REQUEST(WORKSPACE, .workspace = action), NULL,
	            &err) < 0)
		cli_fail(0, "this is not logged: %s", err.message);
}
