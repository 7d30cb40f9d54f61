/* SPDX-License-Identifier: Apache-2.0 */
#include "plugins/init/further.h"

#include <fcntl.h>
#include <signal.h>
#include <string.h>

#include "base/child.h"
#include "base/fd.h"
#include "plugins/init/command.h"
#include "plugins/init/terminal.h"
#include "schemas/init_protocol.h"

static const struct launch *first_launch;
static struct lanes line = { .fd = -1 };
static pid_t attendants[LANES];

static void complain(int fd, const char *what, int error)
{
	dprintf(fd, "corpoclaw: the sandbox's init cannot %s: %s\n", what, strerror(-error));
}

static int check(const char *what, int result)
{
	if (result >= 0)
		return result;
	complain(INIT_FD_STDERR, what, result);
	_exit(STATUS_OUR_FAULT);
}

/* Of init's own descriptors, none is left. */
static int arrange_fds(const int fds[static LANE_STREAMS])
{
	int r = child_place_fds(fds, LANE_STREAMS, INIT_FD_STDIN);

	if (r < 0)
		return r;
	closefrom(INIT_FD_STDIN + LANE_STREAMS);
	/* They are kept taken, so that the terminal does not land there. */
	for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
		dup2(INIT_FD_CONTROL, fd);
	return 0;
}

/* False once the caller has hung up. */
static bool obey(pid_t command, const struct terminal *terminal)
{
	struct init_message message;

	if (fd_read_exact(INIT_FD_CONTROL, &message, sizeof(message)) < 0)
		return false;
	if (message.type == INIT_SIGNAL)
		command_signal(command, message.value);
	if (message.type == INIT_RESIZE && terminal)
		terminal_resize(terminal, message.value, message.detail);
	return true;
}

/* `terminal` may be NULL. */
static int attend(pid_t command, struct terminal *terminal, int children)
{
	int status = -EAGAIN;

	while (status < 0) {
		struct pollfd fds[2 + TERMINAL_POLL_FDS] = { { INIT_FD_CONTROL, POLLIN, 0 },
			                                     { children, POLLIN, 0 } };

		if (terminal)
			terminal_prepare_poll(terminal, &fds[2]);
		poll(fds, terminal ? ARRAY_SIZE(fds) : 2, -1);
		if (fds[0].revents && !obey(command, terminal)) {
			kill(command, SIGKILL);
			kill(-command, SIGKILL);
			return STATUS_SIGNAL_BASE + SIGKILL;
		}
		if (terminal)
			terminal_relay(terminal, &fds[2]);
		if (fds[1].revents)
			status = command_reap(children, command, terminal, NULL);
	}
	if (terminal)
		terminal_drain(terminal);
	return status;
}

static _Noreturn void become_attendant(const int fds[static LANE_STREAMS])
{
	static struct terminal own;
	struct terminal *terminal = NULL;
	struct buffer encoded = {};
	struct launch launch;
	int children;
	pid_t command;

	if (arrange_fds(fds) < 0)
		_exit(STATUS_OUR_FAULT);
	setsid(); /* away from the first command's terminal */
	check("read the command", fd_read_all(INIT_FD_LAUNCH, LAUNCH_SIZE_MAX, &encoded));
	check("read the command", launch_decode(encoded.data, encoded.size, &launch));
	if (launch.flags & LAUNCH_STDERR_ON_TERMINAL)
		dup2(INIT_FD_STDOUT, INIT_FD_STDERR);
	children = check("wait for the command", command_watch_children());
	if (launch.flags & LAUNCH_TERMINAL) {
		terminal = &own;
		check("make a terminal",
		      terminal_open(terminal, INIT_FD_STDIN, INIT_FD_STDOUT, false));
		/* Only now, since /dev/tty is not ours to replace. */
		terminal->partial = first_launch->flags & LAUNCH_PARTIAL_TERMINAL;
		terminal_resize(terminal, launch.rows, launch.columns);
	}
	command = check("start the command", command_start(&launch, terminal ? own.name : NULL));
	close(INIT_FD_STDERR);
	if (!terminal) {
		close(INIT_FD_STDIN);
		close(INIT_FD_STDOUT);
	}
	_exit(attend(command, terminal, children));
}

static void open_lane(struct lanes *lanes, unsigned int lane, _unused_ unsigned int status)
{
	int ours[LANE_STREAMS], theirs[LANE_STREAMS];
	pid_t pid = 0;

	for (int i = 0; i < LANE_STREAMS; i++) {
		bool outward = i == LANE_OUTPUT || i == LANE_ERRORS;
		int ends[2] = { -1, -1 };

		if (pipe2(ends, O_CLOEXEC) < 0)
			pid = -errno;
		ours[i] = ends[!outward];
		theirs[i] = ends[outward];
	}
	if (!pid) {
		pid = fork();
		if (pid == 0)
			become_attendant(theirs);
		pid = pid < 0 ? -errno : pid;
	}
	lanes_accept(lanes, lane, ours);
	attendants[lane] = pid;
	if (pid < 0) {
		complain(theirs[LANE_ERRORS], "start the command", pid);
		lanes_finish(lanes, lane, STATUS_OUR_FAULT);
	}
	for (int i = 0; i < LANE_STREAMS; i++)
		closep(&theirs[i]);
}

void further_begin(const struct launch *first)
{
	first_launch = first;
	if ((first->flags & LAUNCH_EXECS) && fd_set_nonblocking(INIT_FD_EXECS) == 0)
		lanes_init(&line, INIT_FD_EXECS, false, open_lane);
}

size_t further_prepare_poll(struct pollfd fds[static LANES_POLL_FDS])
{
	return lanes_prepare_poll(&line, fds);
}

void further_serve(void)
{
	/* The attendants take the end of their control streams for a hang-up. */
	if (line.fd >= 0 && lanes_serve(&line) < 0)
		lanes_free(&line);
}

void further_reaped(pid_t pid, int status)
{
	for (unsigned int lane = 0; lane < LANES; lane++) {
		if (attendants[lane] == pid) {
			attendants[lane] = 0;
			lanes_finish(&line, lane, status);
			further_serve();
		}
	}
}
