/* SPDX-License-Identifier: Apache-2.0 */
#include "plugins/init/command.h"

#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/wait.h>

#include "base/text.h"
#include "plugins/init/protocol.h"

enum {
	STATUS_OUR_FAULT = 125,
	STATUS_CANNOT_RUN = 126,
	STATUS_NOT_FOUND = 127,
	STATUS_SIGNAL_BASE = 128,
};

static int attach_stdio(const struct launch *launch, const char *terminal)
{
	int fds[] = { INIT_FD_STDIN, INIT_FD_STDOUT, INIT_FD_STDERR };

	if (setpgid(0, 0) < 0)
		return -errno;
	if (terminal) {
		int fd = open(terminal, O_RDWR | O_NOCTTY);

		if (fd < 0 || tcsetpgrp(fd, getpid()) < 0)
			return -errno;
		fds[STDIN_FILENO] = fds[STDOUT_FILENO] = fd;
		if (launch->flags & LAUNCH_STDERR_ON_TERMINAL)
			fds[STDERR_FILENO] = fd;
	}
	for (int i = 0; i < (int)ARRAY_SIZE(fds); i++)
		if (dup2(fds[i], i) < 0)
			return -errno;
	closefrom(STDERR_FILENO + 1);
	return 0;
}

static _Noreturn void execute(const struct launch *launch, const char *terminal)
{
	const char *name = launch->argv[0];
	int r = attach_stdio(launch, terminal);
	sigset_t none;

	if (r < 0) {
		dprintf(INIT_FD_STDERR,
		        "corpoclaw: cannot set up the command's input and output: %s\n",
		        strerror(-r));
		_exit(STATUS_OUR_FAULT);
	}
	for (int number = 1; number < NSIG; number++)
		signal(number, SIG_DFL);
	sigemptyset(&none);
	sigprocmask(SIG_SETMASK, &none, NULL);

	environ = (char **)launch->environment; /* execvp() searches this PATH */
	execvp(name, (char *const *)launch->argv);
	r = errno;
	dprintf(STDERR_FILENO, "corpoclaw: %s: %s\n", text_escaped(name),
	        r == ENOENT && !strchr(name, '/') ? "command not found" : strerror(r));
	_exit(r == ENOENT ? STATUS_NOT_FOUND : STATUS_CANNOT_RUN);
}

pid_t command_start(const struct launch *launch, const char *terminal)
{
	pid_t pid = fork();

	if (pid == 0)
		execute(launch, terminal);
	return pid < 0 ? -errno : pid;
}

void command_signal(pid_t command, int number)
{
	switch (number) {
	case SIGHUP:
	case SIGINT:
	case SIGQUIT:
	case SIGTERM:
	case SIGSTOP:
	case SIGTSTP:
	case SIGCONT:
	case SIGWINCH:
		/* A terminal or a shell sends these to a whole job. Just after fork() there is
		 * none. */
		if (kill(-command, number) == 0)
			return;
		break;
	default:
		break;
	}
	kill(command, number);
}

int command_reap(pid_t command, bool resume)
{
	int status;

	for (pid_t pid; (pid = waitpid(-1, &status, WNOHANG | WUNTRACED | __WALL)) > 0;) {
		if (pid == command && WIFSTOPPED(status) && WSTOPSIG(status) == SIGTSTP && resume)
			command_signal(command, SIGCONT);
		if (pid == command && WIFEXITED(status))
			return WEXITSTATUS(status);
		if (pid == command && WIFSIGNALED(status))
			return STATUS_SIGNAL_BASE + WTERMSIG(status);
	}
	return -EAGAIN;
}
