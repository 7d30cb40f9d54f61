/* SPDX-License-Identifier: Apache-2.0 */
#include <libgen.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/stat.h>

#include "base/alloc.h"
#include "base/fd.h"
#include "base/file.h"
#include "base/loop.h"
#include "base/text.h"
#include "plugins/kata/classes.h"
#include "plugins/kata/keeper/parts.h"

#define CGROUP_ROOT "/sys/fs/cgroup"
#define RETRY_MS 250
#define REMOVAL_TRIES (3600 * 1000 / RETRY_MS)
#define SECTOR_BYTES 512
#define LAST_WORDS_MAX 512
#define LAST_WORDS_MS 30000

/* All of it lasts as long as the process. */
static struct {
	struct container container;
	struct handlers handlers;
	const char *socket; /* in the working folder */
	char disk[32];
	int cgroup;
	int errors;
	bool asked; /* containerd may have something of ours */
} keeper;

/* Paths then mean to us what they do to a shim, and we keep no mount of the supervisor's busy. */
static int join_containerd(char *socket, struct error *err)
{
	_cleanup_free_ char *mounts = NULL, *pids = NULL;
	_cleanup_close_ int folder = -1, namespace = -1;
	int pid = grpc_find_server(socket, err);

	if (pid < 0)
		return pid;
	mounts = xasprintf("/proc/%d/ns/mnt", pid);
	pids = xasprintf("/proc/%d/ns/pid", pid);
	if (!file_is_same(pids, "/proc/self/ns/pid"))
		return error_set(
			err, EXDEV,
			"containerd is in another PID namespace; run the agent in the host's");
	keeper.socket = xstrdup(basename(socket));
	folder = open(dirname(socket), O_PATH | O_CLOEXEC);
	namespace = open(mounts, O_RDONLY | O_CLOEXEC);
	if (folder < 0 || namespace < 0 || setns(namespace, CLONE_NEWNS) < 0 || fchdir(folder) < 0)
		return error_errno(err, errno, "cannot join containerd's mount namespace");
	return 0;
}

/* On a hybrid host Kata takes cgroup v1, where a path below ours would leave its parents behind. */
static char *choose_cgroup(const char *ours)
{
	_cleanup_free_ char *opened = spec_path_of(keeper.cgroup);
	const char *below = text_path_below(ours, CGROUP_ROOT);

	if (below && access(CGROUP_ROOT "/cgroup.controllers", F_OK) == 0 &&
	    file_is_same(ours, opened))
		return xasprintf("/%s/machine", below);
	return xasprintf("/%s", keeper.container.name);
}

static int prepare(char **argv, struct error *err)
{
	struct container *container = &keeper.container;
	_cleanup_close_ int image = disk_make(argv[KEEPER_LIB_DIR], argv[KEEPER_PRIVATE_DIR], err);
	_cleanup_free_ char *socket = xstrdup(argv[KEEPER_SOCKET]);
	int errors[2], r;

	if (image < 0)
		return image;
	keeper.cgroup = open(argv[KEEPER_CGROUP_DIR], O_PATH | O_CLOEXEC);
	if (keeper.cgroup < 0 || pipe2(errors, O_CLOEXEC | O_NONBLOCK) < 0)
		return error_errno(err, errno, "cannot open %s", argv[KEEPER_CGROUP_DIR]);
	keeper.errors = errors[0];
	*container = (struct container){
		.id = argv[KEEPER_ID],
		.name = xasprintf(NAME_PREFIX "%s", argv[KEEPER_ID]),
		.disk = keeper.disk,
		.memory_bytes = strtoull(argv[KEEPER_MEMORY], NULL, 10),
		.millicpus = strtoull(argv[KEEPER_MILLICPUS], NULL, 10),
		.errors = errors[1],
	};
	r = class_find(&(struct cri){ .socket = socket }, argv[KEEPER_CLASS], &keeper.handlers,
	               &container->handler, err)
	            ?: join_containerd(socket, err);
	if (r < 0)
		return r;
	container->cgroup = choose_cgroup(argv[KEEPER_CGROUP_DIR]);
	/* It stays open, so that its number passes to no other disk while containerd knows it. */
	r = loop_attach(image, SECTOR_BYTES, keeper.disk, sizeof(keeper.disk), err);
	return MIN(r, 0);
}

/* Wherever Kata has put the VMM, cgroup.kill must reach it. */
static int hold_vmm(int pid, struct error *err)
{
	_cleanup_free_ char *path = xasprintf("/proc/%d/cgroup", pid);
	_cleanup_free_ char *ours = xasprintf("/%s/", keeper.container.id);
	_cleanup_buffer_ struct buffer groups = {};
	int r = pid > 1 ? file_read(AT_FDCWD, path, 1 << 20, &groups) : -ESRCH;

	if (!r && !strstr(strstr(groups.data, "0::/") ?: "", ours))
		r = file_printf(keeper.cgroup, "runtime/cgroup.procs", "%d", pid);
	return r < 0 ? error_errno(err, r, "cannot put the VMM in the sandbox's cgroup") : 0;
}

static bool is_called_off(int patience_ms)
{
	return poll(&(struct pollfd){ KEEPER_FD_LEASH, POLLIN, 0 }, 1, patience_ms) > 0;
}

/* A task outlives a restart of containerd, and so does this wait. */
static int await_end(struct error *err)
{
	char words[LAST_WORDS_MAX] = {};
	int r;

	do
		r = task_wait(keeper.socket, keeper.container.name, KEEPER_FD_LEASH, err);
	while (r < 0 && r != -ENOENT && !is_called_off(RETRY_MS));
	if (is_called_off(0))
		return 0;
	if (r == STATUS_NOT_STARTED) /* the shim may still be copying them */
		poll(&(struct pollfd){ keeper.errors, POLLIN, 0 }, 1, LAST_WORDS_MS);
	if (read(keeper.errors, words, sizeof(words) - 1) > 0)
		return error_set(err, EIO, "%s", words);
	return r < 0 ? r : error_set(err, EIO, "its container ended, with status %d", r);
}

static int run(struct error *err)
{
	int pid;

	task_sweep(keeper.socket);
	if (is_called_off(0))
		return 0;
	keeper.asked = true;
	pid = task_create(keeper.socket, &keeper.container, err);
	if (pid < 0 || is_called_off(0))
		return MIN(pid, 0);
	return hold_vmm(pid, err) ?: task_start(keeper.socket, keeper.container.name, err) ?: await_end(err);
}

/* Kata's shim sees no exit until it has got rid of the container's output. */
static void discard(int fd)
{
	_cleanup_free_ char *path = spec_path_of(fd);
	pid_t parent = getpid();
	char bytes[65536];
	int pipe;

	if (fork() != 0)
		return;
	pipe = open(path, O_RDONLY | O_CLOEXEC);
	fd_close_others(&pipe, 1);
	if (prctl(PR_SET_PDEATHSIG, SIGKILL) == 0 && getppid() == parent)
		while (read(pipe, bytes, sizeof(bytes)) > 0)
			;
	_exit(EXIT_SUCCESS);
}

static int clean_up(void)
{
	discard(KEEPER_FD_OUTPUT);
	discard(keeper.container.errors);
	for (int tries = 0; tries < REMOVAL_TRIES; tries++) {
		if (task_remove(keeper.socket, keeper.container.name, NULL) == 0)
			return EXIT_SUCCESS;
		usleep(RETRY_MS * 1000);
	}
	return EXIT_FAILURE;
}

int main(int argc, char **argv)
{
	struct error err;

	if (argc != KEEPER_ARGUMENTS) {
		fputs(KEEPER_PROGRAM " is started by the kata plugin\n", stderr);
		return 2;
	}
	/* What asks a supervisor to leave must not keep us from tidying up after it. */
	signal(SIGTERM, SIG_IGN);
	signal(SIGHUP, SIG_IGN);
	signal(SIGPIPE, SIG_IGN);
	dup2(KEEPER_FD_LOG, STDERR_FILENO);
	if ((prepare(argv, &err) ?: run(&err)) < 0)
		fprintf(stderr, "%s\n", err.message);
	return keeper.asked ? clean_up() : EXIT_SUCCESS;
}
