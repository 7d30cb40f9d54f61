/* SPDX-License-Identifier: Apache-2.0 */
#include "plugins/oci/sandbox.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/pidfd.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "base/alloc.h"
#include "base/fd.h"
#include "base/file.h"
#include "base/pidfd.h"
#include "base/spawn.h"
#include "plugins/oci/control.h"
#include "plugins/oci/explain.h"
#include "plugins/oci/program.h"
#include "plugins/oci/spawn.h"

struct corpoclaw_sandbox {
	const struct oci_runtime *runtime;
	struct control control;
	int log;
	int execs;  /* our end, until the supervisor takes it */
	int pidfd;  /* the runtime's; unlike a pid it stays right if the caller reaps it first */
	int result; /* the status or the error, and -EAGAIN until there is one */
	struct error failure;
	char *workload; /* that cgroup's list of processes, until init has started in it */
	int mounts;     /* init's mount namespace */
};

DEFINE_CLEANUP(struct corpoclaw_sandbox *, oci_destroy)

static int not_installed(const struct oci_runtime *runtime, struct error *err)
{
	return error_set(err, ENOENT, "%s is not installed: %s", runtime->program,
	                 runtime->install_hint);
}

int oci_probe(const struct oci_runtime *runtime, struct corpoclaw_message *message)
{
	_cleanup_free_ char *program = program_find(runtime->program);
	struct error err;

	if (!program)
		return explain(message, not_installed(runtime, &err), &err);
	snprintf(message->text, sizeof(message->text), "%s", program);
	return 0;
}

static const char **writable_targets(const struct corpoclaw_spec *spec)
{
	const char **targets = NULL;
	size_t count = 0;

	for (const struct corpoclaw_mount *const *mount = spec->mounts; mount && *mount; mount++)
		if ((*mount)->writable)
			*ARRAY_PUSH(targets, count) = (*mount)->target;
	*ARRAY_PUSH(targets, count) = NULL;
	return targets;
}

static int write_launch(const struct oci_runtime *runtime, const struct corpoclaw_spec *spec,
                        int fd, struct error *err)
{
	_cleanup_free_ const char **writable = writable_targets(spec);
	_cleanup_buffer_ struct buffer encoded = {};
	struct launch launch = launch_of_spec(spec);
	int r;

	launch.writable = writable;
	launch.flags |= LAUNCH_EXECS;
	r = runtime->confine(spec, &launch, err);
	launch_encode(&launch, &encoded);
	for (size_t i = 0; i < LAUNCH_FILTERS; i++)
		free(launch.filters[i].filter);
	if (r < 0)
		return r;
	if (encoded.size > LAUNCH_SIZE_MAX)
		return error_set(err, E2BIG, "the command and its environment exceed %u MiB",
		                 LAUNCH_SIZE_MAX >> 20);
	/* The offset is shared with init, and stays at the start. */
	if (pwrite(fd, encoded.data, encoded.size, 0) != (ssize_t)encoded.size)
		return error_errno(err, errno, "cannot pass the command to the sandbox");
	return 0;
}

/* Returns its pid. */
static int launch_runtime(struct corpoclaw_sandbox *sandbox, const struct corpoclaw_spec *spec,
                          int launch, struct error *err)
{
	_cleanup_free_ char *program = program_find(sandbox->runtime->program);
	_cleanup_free_ char *log_path = xasprintf("%s/runtime.log", spec->private_dir);
	_cleanup_close_ int far_end = -1, far_execs = -1;
	int pid;

	if (!program)
		return not_installed(sandbox->runtime, err);
	sandbox->log = open(log_path, O_RDWR | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
	if (sandbox->log < 0)
		return error_errno(err, errno, "cannot create %s", log_path);
	if (spawn_socket_pair(SOCK_STREAM, &sandbox->control.fd, &far_end) < 0 ||
	    spawn_socket_pair(SOCK_STREAM, &sandbox->execs, &far_execs) < 0)
		return error_errno(err, errno, "cannot make the control channel");

	pid = spawn_runtime(sandbox->runtime, program, spec,
	                    &(struct spawn_files){ sandbox->log, far_end, launch, far_execs }, err);
	if (pid < 0)
		return pid;
	sandbox->pidfd = pidfd_open(pid, 0);
	return sandbox->pidfd < 0 ? error_errno(err, errno, "cannot watch %s", program) : pid;
}

/*
 * A move between cgroups waits out an RCU grace period, unless another has just done so. This one
 * moves the runtime to where it is, and so does the waiting while the runtime is still loading.
 */
static void prepare_move(const struct corpoclaw_spec *spec, pid_t runtime)
{
	_cleanup_free_ char *members = xasprintf("%s/runtime/cgroup.procs", spec->cgroup_dir);

	file_printf(AT_FDCWD, members, "%d", runtime);
}

/* Init waits for the word, so the filters and the commit cost no time: they overlap the runtime. */
static int start(struct corpoclaw_sandbox *sandbox, const struct corpoclaw_spec *spec,
                 struct error *err)
{
	_cleanup_close_ int launch = memfd_create("launch", MFD_CLOEXEC);
	int pid, r;

	if (launch < 0)
		return error_errno(err, errno, "cannot make a file in memory");
	pid = launch_runtime(sandbox, spec, launch, err);
	r = pid < 0 ? pid : write_launch(sandbox->runtime, spec, launch, err);
	if (r < 0)
		return r;
	r = spec->commit(spec->context);
	if (r < 0)
		return error_errno(err, r, "the start was called off");
	if (sandbox->runtime->moves_init)
		prepare_move(spec, pid);
	/* If the runtime has failed already, wait() says why. */
	r = control_send(&sandbox->control, INIT_GO, 0, 0);
	return r < 0 && r != -EPIPE ? error_errno(err, r, "cannot reach the sandbox's init") : 0;
}

int oci_start(const struct oci_runtime *runtime, const struct corpoclaw_spec *spec,
              struct corpoclaw_sandbox **out, struct corpoclaw_message *message)
{
	_cleanup_(oci_destroyp) struct corpoclaw_sandbox *sandbox = xcalloc(1, sizeof(*sandbox));
	struct error err;
	int r;

	sandbox->runtime = runtime;
	sandbox->control.fd = sandbox->log = sandbox->execs = sandbox->pidfd = sandbox->mounts = -1;
	if (runtime->moves_init)
		sandbox->workload = xasprintf("%s/workload/cgroup.procs", spec->cgroup_dir);
	sandbox->result = -EAGAIN;
	r = start(sandbox, spec, &err);
	if (r < 0)
		return explain(message, r, &err);
	*out = TAKE_PTR(sandbox);
	return 0;
}

int oci_poll_fd(struct corpoclaw_sandbox *sandbox)
{
	return sandbox->control.fd;
}

/* Init and the runtime are both gone, and gave no status. */
static int judge_silence(struct corpoclaw_sandbox *sandbox)
{
	_cleanup_buffer_ struct buffer said = {};

	program_summarise_log(sandbox->log, &said);
	/* Only SIGKILL ends a running sandbox without a word: ours, or the memory limit's. */
	if (sandbox->control.started && !said.size)
		return INIT_STATUS_KILLED;
	return error_set(&sandbox->failure, EIO, "%s failed: %s", sandbox->runtime->program,
	                 said.size ? said.data
	                           : "it ended before the command began; are the limits too low?");
}

/* Else the last process to be killed would stay to unmount it all, and wait for RCU. */
static void hold_mounts(struct corpoclaw_sandbox *sandbox)
{
	_cleanup_free_ char *members = TAKE_PTR(sandbox->workload), *path = NULL;
	_cleanup_close_ int fd = open(members, O_RDONLY | O_CLOEXEC);
	char text[16] = "";

	if (fd < 0 || read(fd, text, sizeof(text) - 1) <= 0)
		return;
	path = xasprintf("/proc/%ld/ns/mnt", strtol(text, NULL, 10));
	sandbox->mounts = open(path, O_RDONLY | O_CLOEXEC);
}

int oci_wait(struct corpoclaw_sandbox *sandbox, int *status, struct corpoclaw_message *message)
{
	if (sandbox->result == -EAGAIN)
		sandbox->result = control_receive_status(&sandbox->control, &sandbox->failure);
	if (sandbox->result == -EAGAIN && sandbox->control.started && sandbox->workload)
		hold_mounts(sandbox);
	if (sandbox->result == -EPIPE)
		sandbox->result = judge_silence(sandbox);
	if (sandbox->result < 0)
		return explain(message, sandbox->result, &sandbox->failure);
	*status = sandbox->result;
	return 0;
}

int oci_signal(struct corpoclaw_sandbox *sandbox, int number)
{
	if (number <= 0 || number >= NSIG)
		return -EINVAL;
	return control_send(&sandbox->control, INIT_SIGNAL, number, 0);
}

int oci_resize(struct corpoclaw_sandbox *sandbox, uint16_t rows, uint16_t columns)
{
	return control_send(&sandbox->control, INIT_RESIZE, rows, columns);
}

int oci_open_exec_line(struct corpoclaw_sandbox *sandbox, struct corpoclaw_message *message)
{
	if (sandbox->execs >= 0)
		return TAKE_FD(sandbox->execs);
	snprintf(message->text, sizeof(message->text), "the sandbox's init takes no more commands");
	return -EPIPE;
}

void oci_destroy(struct corpoclaw_sandbox *sandbox)
{
	closep(&sandbox->execs);
	closep(&sandbox->control.fd);
	pidfd_end(&sandbox->pidfd); /* after a failed start it may still be running */
	closep(&sandbox->log);
	closep(&sandbox->mounts);
	free(sandbox->workload);
	free(sandbox);
}
