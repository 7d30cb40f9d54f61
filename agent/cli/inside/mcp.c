/* SPDX-License-Identifier: Apache-2.0 */
/* `corpoclaw mcp NAME`: a stdio server to its client, and only a pipe to the broker's gateway. */
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <pthread.h>
#include <signal.h>
#include <string.h>

#include "agent/cli/cli.h"
#include "agent/cli/inside/commands.h"
#include "agent/token/token.h"
#include "base/fd.h"
#include "schemas/address.h"

static const struct cli_parser parser = {
	.usage = "Usage: corpoclaw mcp NAME\n"
		 "\n"
		 "Serves the policy's tool server NAME on standard input and output, for an MCP\n"
		 "client that wants a command. It has the rights of $" TOKEN_VARIABLE ".\n",
};

static int gateway;
static _Atomic bool input_has_ended;

static void copy(int from, int to)
{
	char piece[65536];
	ssize_t count;

	while ((count = TEMP_FAILURE_RETRY(read(from, piece, sizeof(piece)))) > 0 &&
	       fd_write_all(to, piece, count) >= 0)
		;
}

static void *copy_input(_unused_ void *context)
{
	copy(STDIN_FILENO, gateway);
	input_has_ended = true;
	shutdown(gateway, SHUT_WR);
	return NULL;
}

static int reach_gateway(void)
{
	const struct sockaddr_in door = { .sin_family = AF_INET,
		                          .sin_port = htons(DOOR_SERVICE_PORT),
		                          .sin_addr = { address_of_door(DOOR_TOOLS).words[3] } };

	gateway = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
	setsockopt(gateway, IPPROTO_TCP, TCP_NODELAY, &(int){ 1 }, sizeof(int));
	/* A reset tells the gateway that we have died, where an end would only say "no more". */
	setsockopt(gateway, SOL_SOCKET, SO_LINGER, &(struct linger){ 1, 0 }, sizeof(struct linger));
	return connect(gateway, (const struct sockaddr *)&door, sizeof(door));
}

int inside_mcp(int argc, char **argv)
{
	const char *token = getenv(TOKEN_VARIABLE) ?: "", *name;
	char answer[512] = "";
	pthread_t thread;

	cli_next_option(&parser, argc, argv);
	if (optind + 1 != argc || strpbrk(argv[optind], " \n"))
		return cli_fail(EXIT_BAD_INPUT, "give the name of one rule that has `mcp`");
	if (!*token)
		return cli_fail(EXIT_BAD_INPUT, "$%s is not set; have the MCP client pass it on",
		                TOKEN_VARIABLE);
	name = argv[optind];
	signal(SIGPIPE, SIG_IGN);
	if (reach_gateway() < 0 || dprintf(gateway, "%s %s\n", name, token) < 0)
		return cli_fail(EXIT_CHECK_FAILED, "cannot reach the tool gateway: %m");
	for (size_t at = 0; at < sizeof(answer) - 1 && read(gateway, answer + at, 1) == 1; at++)
		if (answer[at] == '\n')
			break;
	answer[strcspn(answer, "\n")] = '\0';
	if (strcmp(answer, "ok") != 0)
		return cli_fail(EXIT_CHECK_FAILED, "%s: %s", name,
		                *answer ? answer : "the gateway has too many clients");
	if (pthread_create(&thread, NULL, copy_input, NULL))
		return cli_fail(EXIT_CHECK_FAILED, "cannot start a thread");
	copy(gateway, STDOUT_FILENO);
	return input_has_ended ? EXIT_SUCCESS
	                       : cli_fail(EXIT_CHECK_FAILED, "the tool gateway has hung up");
}
