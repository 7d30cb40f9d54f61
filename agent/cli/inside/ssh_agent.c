/* SPDX-License-Identifier: Apache-2.0 */
/* SSH_AUTH_SOCK has to be a Unix socket, and only the network leads out of every kind of sandbox.
 */
#include <arpa/inet.h>
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <sys/wait.h>

#include "agent/broker/ssh_setup.h"
#include "agent/cli/cli.h"
#include "agent/cli/inside/commands.h"
#include "agent/token/token.h"
#include "base/fd.h"
#include "schemas/address.h"

#define ENVIRONMENT_MAX (8u << 20)

static bool send_message(int fd, const void *bytes, uint32_t size)
{
	_cleanup_buffer_ struct buffer framed = {};

	buffer_append(&framed, &(uint32_t){ htonl(size) }, sizeof(size));
	buffer_append(&framed, bytes, size);
	return fd_write_all(fd, framed.data, framed.size) == 0;
}

static bool pass_message(int from, int to)
{
	static char bytes[256 << 10];
	uint32_t size;

	return fd_read_exact(from, &size, sizeof(size)) == 0 && ntohl(size) <= sizeof(bytes) &&
	       fd_read_exact(from, bytes, ntohl(size)) == 0 && send_message(to, bytes, ntohl(size));
}

/* The client's own, so that a sub-agent gains nothing from its parent's socket. */
static const char *token_of(int client, struct buffer *environment)
{
	_cleanup_close_ int fd = -1;
	struct ucred peer = {};
	const char *found;
	char path[32];

	getsockopt(client, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){ sizeof(peer) });
	snprintf(path, sizeof(path), "/proc/%d/environ", peer.pid);
	buffer_append(environment, "", 1);
	fd = open(path, O_RDONLY);
	if (fd >= 0)
		fd_read_all(fd, ENVIRONMENT_MAX, environment);
	found = memmem(environment->data, environment->size, "\0" TOKEN_VARIABLE "=",
	               sizeof(TOKEN_VARIABLE "="));
	return found ? found + sizeof(TOKEN_VARIABLE "=") : "";
}

static _Noreturn void serve_client(int client)
{
	struct buffer environment = {};
	const char *token = token_of(client, &environment);
	const struct sockaddr_in address = {
		.sin_family = AF_INET,
		.sin_port = htons(DOOR_SERVICE_PORT),
		.sin_addr.s_addr = address_of_door(DOOR_SSH_AGENT).words[3],
	};
	int door = socket(AF_INET, SOCK_STREAM, 0);
	bool open = door >= 0 &&
	            connect(door, (const struct sockaddr *)&address, sizeof(address)) == 0 &&
	            send_message(door, token, strlen(token));

	while (open)
		open = pass_message(client, door) && pass_message(door, client);
	_exit(EXIT_SUCCESS);
}

static _Noreturn void serve(int listener)
{
	setsid();
	signal(SIGCHLD, SIG_IGN);
	for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
		close(fd);
	for (;;) {
		_cleanup_close_ int client = accept(listener, NULL, NULL);

		if (client < 0)
			sleep(1);
		else if (fork() == 0)
			serve_client(client);
	}
}

int inside_start_ssh_relay(void)
{
	struct sockaddr_un address = { AF_UNIX, SSH_SOCKET_PATH };
	_cleanup_close_ int listener = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
	pid_t command = getpid(), child;
	int status = 0;

	unlink(address.sun_path); /* an earlier phase's relay has been ended */
	if (listener < 0 || bind(listener, (struct sockaddr *)&address, sizeof(address)) < 0 ||
	    listen(listener, SOMAXCONN) < 0 || (child = fork()) < 0)
		return -errno;
	/* Twice, so that the command has no child that it does not know of. */
	if (!child && !(child = fork()))
		serve(listener);
	if (getpid() != command)
		_exit(child < 0 ? errno : 0);
	waitpid(child, &status, 0);
	return -WEXITSTATUS(status);
}

int inside_ssh_agent(int argc, char **argv)
{
	const struct cli_parser parser = {
		.usage = "Usage: corpoclaw ssh-agent [--] COMMAND...\n\n"
			 "Serves $" SSH_SOCKET_VARIABLE
			 " from the broker, and becomes the command.\n",
		.bad_usage_status = EXIT_OWN_FAILURE,
		.stop_at_operand = true,
	};
	int r;

	while (cli_next_option(&parser, argc, argv) != -1)
		continue;
	if (optind == argc)
		return cli_fail(EXIT_OWN_FAILURE, "ssh-agent needs a command");
	r = inside_start_ssh_relay();
	if (r < 0)
		return cli_fail(EXIT_OWN_FAILURE, "cannot make the SSH agent's socket in /tmp: %s",
		                strerror(-r));
	return inside_execute(argv + optind);
}
