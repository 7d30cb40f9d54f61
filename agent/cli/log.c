/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/cli/log.h"

#include "agent/cli/ask.h"
#include "agent/cli/commands.h"

int cli_fail_reading_log(int code, const struct error *err)
{
	if (code == -EACCES || code == -EPERM)
		return cli_fail(EXIT_BAD_INPUT, "%s; only root reads the log, so use sudo",
		                err->message);
	return cli_fail(code == -EBADMSG ? EXIT_CHECK_FAILED : EXIT_BAD_INPUT, "%s", err->message);
}

int cli_request_checkpoint(bool rotate_key, struct error *err)
{
	Corpoclaw__CheckpointRequest sign = CORPOCLAW__CHECKPOINT_REQUEST__INIT;

	sign.rotate_key = rotate_key;
	return cli_ask(rotate_key ? CLIENT_START : CLIENT_NEVER_START,
	               AGENT_REQUEST(CHECKPOINT, .checkpoint = &sign), NULL, err);
}

int cli_fresh_checkpoint(struct held_checkpoint *out)
{
	struct error err;
	int r;

	if (geteuid() == 0 && cli_request_checkpoint(false, &err) == -EREMOTE)
		cli_fail(0, "using the latest checkpoint, as the agent made no new one: %s",
		         err.message);
	r = held_checkpoint_read_latest(cli_state_dir(), out, &err);
	if (r == -ENOENT)
		return cli_fail(EXIT_BAD_INPUT, "no agent has signed a log in %s yet",
		                cli_state_dir());
	return r < 0 ? cli_fail_reading_log(r, &err) : 0;
}

int command_log(int argc, char **argv)
{
	static const struct cli_command commands[] = {
		{ "verify", command_log_verify,
		  "check that no record was changed, removed or moved" },
		{ "checkpoint", command_log_checkpoint,
		  "print a signed checkpoint, to keep elsewhere" },
		{ "prove", command_log_prove, "prove a record, or that the log only grew" },
		{ "export", command_log_export, "print records with what proves them" },
		{ "key", command_log_key, "print the public key, or rotate it" },
		{ "hold", command_log_hold, "place a legal hold, or list them" },
		{ "release", command_log_release, "release a legal hold" },
		{ "erase", command_log_erase, "erase the personal fields of records" },
		{},
	};

	return cli_dispatch("corpoclaw log", commands, argc, argv);
}
