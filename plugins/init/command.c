/* SPDX-License-Identifier: Apache-2.0 */
#include "plugins/init/command.h"

#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/signalfd.h>
#include <sys/wait.h>

#include "base/child.h"
#include "base/text.h"
#include "schemas/init_protocol.h"

int command_watch_children(void)
{
	sigset_t signals;
	int fd;

	sigfillset(&signals);
	sigprocmask(SIG_SETMASK, &signals, NULL);
	sigemptyset(&signals);
	sigaddset(&signals, SIGCHLD);
	fd = signalfd(-1, &signals, SFD_CLOEXEC | SFD_NONBLOCK);
	return fd < 0 ? -errno : fd;
}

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

/* The usual cause: the tool is in the user's home, where their own shell finds it. */
#define NOT_FOUND                                                                              \
	"command not found\n"                                                                  \
	"  A sandbox has the host's /usr and /opt, or its image, and a PATH of its own.\n"     \
	"  For a program elsewhere, list its folder under files.toolchains and give its full " \
	"path."

static _Noreturn void execute(const struct launch *launch, const char *terminal)
{
	const char *name = launch->argv[0];
	int r = attach_stdio(launch, terminal);

	if (r < 0) {
		dprintf(INIT_FD_STDERR,
		        "corpoclaw: cannot set up the command's input and output: %s\n",
		        strerror(-r));
		_exit(STATUS_OUR_FAULT);
	}
	if (launch->flags & LAUNCH_SPARING)
		child_unblock_signals();
	else
		child_reset_signals();
	environ = (char **)launch->environment; /* execvp() searches this PATH */
	execvp(name, (char *const *)launch->argv);
	r = errno;
	dprintf(STDERR_FILENO, "corpoclaw: %s: %s\n", text_escaped(name),
	        r == ENOENT && !strchr(name, '/') ? NOT_FOUND : strerror(r));
	_exit(r == ENOENT ? STATUS_NOT_FOUND : STATUS_CANNOT_RUN);
}

pid_t command_start(const struct launch *launch, const char *terminal)
{
	/*
	 * For each address space gVisor starts a process on the host. Nothing else runs in there
	 * yet that could hold the child up, and init needs nothing that the child changes.
	 */
	/* NOLINTBEGIN(*.vfork,*.Vfork,bugprone-unsafe-functions,cert-msc*) */
	pid_t pid = launch->flags & LAUNCH_SPARING ? vfork() : fork();

	if (pid == 0)
		execute(launch, terminal);
	/* NOLINTEND(*.vfork,*.Vfork,bugprone-unsafe-functions,cert-msc*) */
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
		/*
		 * A terminal or a shell sends these to a whole job. Just after fork() there is
		 * none.
		 */
		if (kill(-command, number) == 0)
			return;
		break;
	default:
		break;
	}
	kill(command, number);
}

int command_reap(int children, pid_t command, bool resume, void (*other)(pid_t pid, int status))
{
	struct signalfd_siginfo event;
	int status;

	if (read(children, &event, sizeof(event)) <= 0)
		return -EAGAIN;
	for (pid_t pid; (pid = waitpid(-1, &status, WNOHANG | WUNTRACED | __WALL)) > 0;) {
		if (WIFSTOPPED(status)) {
			if (pid == command && WSTOPSIG(status) == SIGTSTP && resume)
				command_signal(command, SIGCONT);
			continue;
		}
		status = WIFEXITED(status) ? WEXITSTATUS(status)
		                           : STATUS_SIGNAL_BASE + WTERMSIG(status);
		if (pid == command)
			return status;
		if (other)
			other(pid, status);
	}
	return -EAGAIN;
}
