/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/node/tenure.h"

#include <poll.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "agent/api/client.h"
#include "agent/node/host.h"
#include "agent/paths/paths.h"
#include "base/alloc.h"
#include "base/child.h"
#include "base/fd.h"
#include "base/file.h"
#include "base/search_path.h"

#define COMMAND_PATIENCE_MS 60000
#define AGENT_PATIENCE_MS 80000 /* the longest `sink_drain`, and some */
#define OUTPUT_MAX (1U << 20)

/*
 * Nothing of the container's goes along: the runtime waits for whoever holds its pipes, and cannot
 * unmount a folder that is held open.
 */
static _Noreturn void become(const char *const *argv, int out, int complaints, pid_t parent)
{
	struct error err;

	dup2(open("/dev/null", O_RDONLY), STDIN_FILENO);
	dup2(out, STDOUT_FILENO);
	dup2(complaints, STDERR_FILENO);
	fd_close_others(NULL, 0);
	clearenv();
	setenv("PATH", SYSTEM_PATH, 1);
	child_unblock_signals();
	if (setsid() < 0 || prctl(PR_SET_PDEATHSIG, SIGTERM) < 0 || getppid() != parent)
		_exit(EXIT_FAILURE);
	if (host_leave_container(&err) == 0) {
		execvp(argv[0], (char *const *)argv);
		error_format(&err, errno, "cannot run %s on the host", argv[0]);
	}
	dprintf(STDERR_FILENO, "%s\n", err.message);
	_exit(EXIT_FAILURE);
}

static pid_t start(const char *const *argv, int out, int complaints)
{
	pid_t parent = getpid(), child = fork();

	if (child == 0)
		become(argv, out, complaints, parent);
	return child < 0 ? -errno : child;
}

/* Returns the wait status. A child that takes too long is killed. */
static int finish(pid_t child, int patience_ms)
{
	_cleanup_close_ int process = (int)syscall(SYS_pidfd_open, child, 0);
	int status = 0;

	if (poll(&(struct pollfd){ .fd = process, .events = POLLIN }, 1, patience_ms) == 0)
		kill(child, SIGKILL);
	waitpid(child, &status, 0);
	return status;
}

static void read_back(int fd, struct buffer *out)
{
	lseek(fd, 0, SEEK_SET);
	fd_read_all(fd, OUTPUT_MAX, out);
	buffer_extend(out, 0);
	while (out->size && out->data[out->size - 1] == '\n')
		buffer_truncate(out, out->size - 1);
}

int host_command(const char *const *argv, json_t **json, struct error *err)
{
	_cleanup_close_ int out = memfd_create("out", MFD_CLOEXEC),
			    complaints = memfd_create("complaints", MFD_CLOEXEC);
	_cleanup_buffer_ struct buffer output = {}, complaint = {};
	pid_t child = out < 0 || complaints < 0 ? -errno : start(argv, out, complaints);
	int status;

	if (child < 0)
		return error_errno(err, child, "cannot start %s", argv[0]);
	status = finish(child, COMMAND_PATIENCE_MS);
	read_back(out, &output);
	read_back(complaints, &complaint);
	if (json)
		*json = json_loadb(output.data, output.size, 0, NULL);
	if (WIFSIGNALED(status))
		return error_set(err, ETIMEDOUT, "%s was ended by signal %d", argv[0],
		                 WTERMSIG(status));
	if (status)
		return error_set(err, EIO, "%s", complaint.size ? complaint.data : output.data);
	return 0;
}

/* One that a killed keeper left would be of the old release, and nobody's to start again. */
static void dismiss_other_agent(const char *state_dir)
{
	const char *argv[] = { paths_program(), "agent", "stop", "--state-dir", state_dir, NULL };
	_cleanup_(channel_close) struct channel channel = CHANNEL_INIT;
	int r = client_connect(state_dir, &channel, NULL);

	channel_close(&channel);
	if (r == 0)
		host_command(argv, NULL, NULL);
}

int tenure_begin(struct tenure *tenure, const char *state_dir, struct error *err)
{
	const char *argv[] = { paths_program(), "agent", "--state-dir", state_dir, NULL };
	_cleanup_free_ char *path = xasprintf("%s/agent.err", state_dir);
	_cleanup_close_ int file = -1;
	pid_t child;

	if (tenure->agent && waitpid(tenure->agent, NULL, WNOHANG) == 0)
		return 0;
	tenure->agent = 0;
	dismiss_other_agent(state_dir);
	file_make_dirs(AT_FDCWD, state_dir, 0711);
	file = open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
	if (file < 0)
		return error_errno(err, errno, "cannot open %s", path);
	if (tenure->complaints < 0) {
		tenure->complaints = open(path, O_RDWR | O_CLOEXEC);
		lseek(tenure->complaints, 0, SEEK_END);
	}
	child = start(argv, file, file);
	if (child < 0)
		return error_errno(err, child, "cannot start the agent");
	tenure->agent = child;
	return 0;
}

void tenure_relay(struct tenure *tenure)
{
	char chunk[4096];
	ssize_t size;

	while ((size = read(tenure->complaints, chunk, sizeof(chunk))) > 0)
		fd_write_all(STDERR_FILENO, chunk, size);
	if (lseek(tenure->complaints, 0, SEEK_CUR) > OUTPUT_MAX &&
	    ftruncate(tenure->complaints, 0) == 0)
		lseek(tenure->complaints, 0, SEEK_SET);
}

void tenure_end(struct tenure *tenure)
{
	if (tenure->agent) {
		kill(tenure->agent, SIGTERM);
		finish(tenure->agent, AGENT_PATIENCE_MS);
	}
	tenure->agent = 0;
	tenure_relay(tenure);
	closep(&tenure->complaints);
}
