/* SPDX-License-Identifier: Apache-2.0 */
/* `corpoclaw attach`, `wait` and `exec`. */
#include <string.h>

#include "agent/cli/cli.h"
#include "agent/cli/commands.h"
#include "agent/run/session.h"
#include "base/alloc.h"

static int status_of(int r, const struct error *err)
{
	return r < 0 ? cli_fail(EXIT_OWN_FAILURE, "%s", err->message) : r;
}

int command_attach(int argc, char **argv)
{
	const struct cli_parser parser = {
		.usage = "Usage: corpoclaw attach [--take-over] [--detach-keys KEYS] ID\n"
			 "\n"
			 "Shows what a detached sandbox has written, and goes on as `run` does.\n"
			 "Exits with the command's status, also if it has ended meanwhile, and\n"
			 "with 0 after the keys that detach. The start of an ID will do.\n"
			 "\n"
			 "  --take-over         detach the client that is attached\n"
			 "  --detach-keys KEYS  ctrl-p,ctrl-q by default; or none\n",
		.options = (const struct option[]){ { "take-over", no_argument, NULL, 'o' },
		                                    { "detach-keys", required_argument, NULL, 'k' },
		                                    {} },
		.bad_usage_status = EXIT_OWN_FAILURE,
	};
	Corpoclaw__AttachRequest attach = CORPOCLAW__ATTACH_REQUEST__INIT;
	const char *keys = NULL;
	struct error err;
	int option;

	while ((option = cli_next_option(&parser, argc, argv)) != -1) {
		if (option == 'k')
			keys = optarg;
		attach.take_over |= option == 'o';
	}
	if (argc - optind != 1)
		return cli_fail(EXIT_OWN_FAILURE, "give one sandbox's id; see `corpoclaw ps`");
	attach.sandbox = argv[optind];
	return status_of(session_use_keys(keys, &err)
	                         ?: session_attach(cli_state_dir(), &attach, &err),
	                 &err);
}

int command_wait(int argc, char **argv)
{
	const struct cli_parser parser = {
		.usage = "Usage: corpoclaw wait ID\n"
			 "\n"
			 "Waits until a sandbox has ended and its changes are written back or\n"
			 "quarantined, and exits as its `run` would. One that was detached is\n"
			 "remembered for a day. The start of an ID will do.\n",
		.bad_usage_status = EXIT_OWN_FAILURE,
	};
	Corpoclaw__WaitRequest wait = CORPOCLAW__WAIT_REQUEST__INIT;
	struct error err;

	cli_next_option(&parser, argc, argv);
	if (argc - optind != 1)
		return cli_fail(EXIT_OWN_FAILURE, "give one sandbox's id; see `corpoclaw ps`");
	wait.sandbox = argv[optind];
	return status_of(session_wait(cli_state_dir(), &wait, &err), &err);
}

int command_exec(int argc, char **argv)
{
	const struct cli_parser parser = {
		.usage = "Usage: corpoclaw exec [-t] ID -- COMMAND...\n"
			 "\n"
			 "Runs a further command in a running sandbox, as its first one runs and\n"
			 "under the same policy: a violation kills the whole sandbox. Exits as\n"
			 "`run` does. The start of an ID will do.\n"
			 "\n"
			 "  --tty             give the command a terminal; -t for short\n",
		.options = (const struct option[]){ { "tty", no_argument, NULL, 't' }, {} },
		.bad_usage_status = EXIT_OWN_FAILURE,
	};
	Corpoclaw__ExecRequest exec = CORPOCLAW__EXEC_REQUEST__INIT;
	_cleanup_free_ ProtobufCBinaryData *words = NULL;
	bool terminal = false;
	struct error err;
	int own = 1;

	for (; own < argc && strcmp(argv[own], "--") != 0; own++)
		if (!strcmp(argv[own], "-t"))
			argv[own] = "--tty";
	while (cli_next_option(&parser, own, argv) != -1)
		terminal = true;
	if (own - optind != 1 || own + 1 >= argc)
		return cli_fail(EXIT_OWN_FAILURE, "give a sandbox's id, and the command after --");
	exec.sandbox = argv[optind];
	for (int i = own + 1; i < argc; i++)
		*ARRAY_PUSH(words, exec.n_argv) = message_bytes(argv[i]);
	exec.argv = words;
	return status_of(session_exec(cli_state_dir(), &exec, terminal, &err), &err);
}
