/* SPDX-License-Identifier: Apache-2.0 */
/* Process 1 of a sandbox. When it leaves, the kernel ends everything else in there. */
#include <signal.h>
#include <sys/prctl.h>
#include <sys/stat.h>

#include "base/fd.h"
#include "plugins/init/command.h"
#include "plugins/init/confine.h"
#include "plugins/init/further.h"
#include "plugins/init/terminal.h"
#include "schemas/init_protocol.h"

struct init {
	struct launch launch;
	struct terminal terminal;
	bool has_terminal;
	int child_events;
	pid_t command;
};

static void tell(enum init_message_type type, int value, int detail)
{
	struct init_message message = { INIT_PROTOCOL_VERSION, type, value, detail };

	fd_write_all(INIT_FD_CONTROL, &message, sizeof(message));
}

static int check(enum init_step step, int result)
{
	if (result >= 0)
		return result;
	tell(INIT_FAILED, step, -result);
	_exit(EXIT_FAILURE);
}

/* A sandbox that nobody supervises any more does not go on. */
static struct init_message receive(void)
{
	struct init_message message;

	if (fd_read_exact(INIT_FD_CONTROL, &message, sizeof(message)) < 0)
		_exit(EXIT_FAILURE);
	check(INIT_STEP_LAUNCH, message.version == INIT_PROTOCOL_VERSION ? 0 : -EPROTONOSUPPORT);
	return message;
}

static int read_launch(struct launch *launch)
{
	static struct buffer encoded; /* the launch points into it */
	int r;

	if (receive().type != INIT_GO)
		return -EPROTO;
	r = fd_read_all(INIT_FD_LAUNCH, LAUNCH_SIZE_MAX, &encoded);
	close(INIT_FD_LAUNCH);
	return r < 0 ? r : launch_decode(encoded.data, encoded.size, launch);
}

static void start(struct init *init)
{
	const struct launch *launch = &init->launch;
	const char *terminal = NULL;

	init->has_terminal = launch->flags & LAUNCH_TERMINAL;
	umask(022);
	if (init->has_terminal) {
		check(INIT_STEP_TERMINAL,
		      terminal_open(&init->terminal, INIT_FD_STDIN, INIT_FD_STDOUT,
		                    launch->flags & LAUNCH_PARTIAL_TERMINAL));
		terminal_resize(&init->terminal, launch->rows, launch->columns);
		terminal = init->terminal.name;
	}
	if (!(launch->flags & LAUNCH_PRIVILEGED))
		check(INIT_STEP_PRIVILEGES, confine_privileges(launch->uid, terminal));
	check(INIT_STEP_DIRECTORY, chdir(launch->directory) < 0 ? -errno : 0);
	check(INIT_STEP_LIMITS, confine_limits(launch));
	if (launch->flags & LAUNCH_LANDLOCK)
		check(INIT_STEP_LANDLOCK, confine_writes(launch->writable));
	check(INIT_STEP_SECCOMP, confine_calls(launch));

	/* The runtime's log is no place for the workload to write. */
	for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
		close(fd);
	further_begin(launch);
	tell(INIT_STARTED, !!(launch->flags & LAUNCH_EXECS), 0);
	init->command = check(INIT_STEP_FORK, command_start(launch, terminal));

	/* The far end of a pipe should notice when the command closes it. */
	close(INIT_FD_STDERR);
	if (!init->has_terminal) {
		close(INIT_FD_STDIN);
		close(INIT_FD_STDOUT);
	}
}

static void obey(struct init *init, struct init_message message)
{
	if (message.type == INIT_SIGNAL)
		command_signal(init->command, message.value);
	if (message.type == INIT_RESIZE && init->has_terminal)
		terminal_resize(&init->terminal, message.value, message.detail);
}

static int serve(struct init *init)
{
	enum {
		CONTROL,
		CHILDREN,
		TERMINAL,
	};
	enum {
		FURTHER = TERMINAL + TERMINAL_POLL_FDS
	};
	int status = -EAGAIN;

	while (status < 0) {
		struct pollfd fds[FURTHER + LANES_POLL_FDS] = {
			[CONTROL] = { .fd = INIT_FD_CONTROL, .events = POLLIN },
			[CHILDREN] = { .fd = init->child_events, .events = POLLIN },
			[TERMINAL] = { .fd = -1 },
			[TERMINAL + 1] = { .fd = -1 },
		};
		size_t count = FURTHER + further_prepare_poll(&fds[FURTHER]);
		bool further_is_due = false;

		if (init->has_terminal)
			terminal_prepare_poll(&init->terminal, &fds[TERMINAL]);
		if (poll(fds, count, -1) < 0 && errno != EINTR)
			return -errno;
		if (fds[CONTROL].revents)
			obey(init, receive());
		if (init->has_terminal)
			terminal_relay(&init->terminal, &fds[TERMINAL]);
		for (size_t i = FURTHER; i < count; i++)
			further_is_due |= fds[i].revents;
		if (further_is_due)
			further_serve();
		if (fds[CHILDREN].revents)
			status = command_reap(init->child_events, init->command, init->has_terminal,
			                      further_reaped);
	}
	return status;
}

int main(void)
{
	static struct init init;
	int status;

	prctl(PR_SET_NAME, "corpoclaw-init", 0, 0, 0);
	init.child_events = check(INIT_STEP_WAIT, command_watch_children());
	check(INIT_STEP_LAUNCH, read_launch(&init.launch));
	start(&init);
	status = check(INIT_STEP_WAIT, serve(&init));
	if (init.has_terminal)
		terminal_drain(&init.terminal);
	if (getpid() == 1)
		kill(-1, SIGKILL);
	tell(INIT_EXITED, status, 0);
	/*
	 * A kernel that is the sandbox's own would go with init, and its sockets' last data with
	 * it.
	 */
	for (;;) {
		receive();
	}
}
