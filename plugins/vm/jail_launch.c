/* SPDX-License-Identifier: Apache-2.0 */
#include "plugins/vm/jail_launch.h"

#include <linux/sched.h>
#include <sched.h>
#include <signal.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "base/alloc.h"
#include "base/child.h"
#include "base/file.h"
#include "base/packet.h"
#include "base/spawn.h"
#include "base/strings.h"
#include "base/text.h"
#include "plugins/init/confine.h"
#include "plugins/vm/jail_confine.h"
#include "plugins/vm/jail_root.h"
#include "plugins/vm/warden/warden.h"

#define HOST_NAME "vmm"

static char *const no_environment[] = { NULL };

/* Makes fds[N] descriptor N. All others close on exec, and *kept moves out of the way. */
static int arrange_fds(const int *fds, size_t count, int *kept)
{
	int r;

	*kept = fcntl(*kept, F_DUPFD, count);
	r = *kept < 0 ? -errno : child_place_fds(fds, (int)count, 0);
	return r ?: (close_range(count, ~0U, CLOSE_RANGE_CLOEXEC) < 0 ? -errno : 0);
}

static int give_fds(const struct jail_launch *launch, int null, int *kept)
{
	_cleanup_free_ int *fds = NULL;
	size_t count = 0;

	*ARRAY_PUSH(fds, count) = null;
	*ARRAY_PUSH(fds, count) = launch->log;
	*ARRAY_PUSH(fds, count) = launch->log;
	for (size_t i = 0; i < launch->plan->fd_count; i++)
		*ARRAY_PUSH(fds, count) = launch->plan->fds[i];
	return arrange_fds(fds, count, kept);
}

static int restrict_writes(const struct jail_plan *plan)
{
	_cleanup_(strings_free) struct strings writable = {};

	for (size_t i = 0; i < plan->file_count; i++)
		if (plan->files[i].access == JAIL_WRITE || plan->files[i].access == JAIL_DEVICE)
			strings_add(&writable, xstrdup(plan->files[i].name));
	return confine_writes(strings_list(&writable));
}

/* Returns the listener. A jailer changes its user itself, and could not mount under Landlock. */
static int confine_vmm(const struct jail_launch *launch)
{
	const struct jail_plan *plan = launch->plan;
	int r = plan->jailer_root ? 0 : jail_become(launch->spec->host_id + 1);

	if (!r && !plan->jailer_root && landlock_abi() >= LANDLOCK_ABI_MIN)
		r = prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0 ? -errno : restrict_writes(plan);
	return r ?: jail_filter_vmm(plan->jailer_root);
}

static _Noreturn void become_vmm(const struct jail_launch *launch, int null, int report)
{
	int listener = give_fds(launch, null, &report) ?: confine_vmm(launch);

	if (!packet_send(report, &listener, sizeof(listener), listener, 0) && listener >= 0) {
		/* Were the warden to fail, this copy would leave the exec waiting. */
		close(listener);
		execve(launch->plan->program, (char *const *)launch->plan->argv, no_environment);
		dprintf(STDERR_FILENO, "cannot run %s: %m\n", launch->plan->program);
	}
	_exit(EXIT_FAILURE);
}

/* Being born in the cgroup, unlike moving there, takes no lock of the whole host's. */
static int start_vmm(const struct jail_launch *launch, int cgroup, int fds[static WARDEN_FD_END],
                     struct error *err)
{
	struct clone_args arguments = {
		.flags = CLONE_INTO_CGROUP | CLONE_PIDFD,
		.pidfd = (uintptr_t)&fds[WARDEN_FD_VMM],
		.exit_signal = SIGCHLD,
		.cgroup = cgroup,
	};
	_cleanup_close_ int ours = -1, theirs = -1;
	int r = spawn_socket_pair(SOCK_SEQPACKET, &ours, &theirs), result = 0;
	long pid = r < 0 ? -1 : syscall(SYS_clone3, &arguments, sizeof(arguments));

	if (pid < 0)
		return error_errno(err, r ?: errno, "cannot start the VMM");
	if (pid == 0)
		become_vmm(launch, fds[STDIN_FILENO], theirs);
	closep(&theirs);
	r = packet_receive(ours, &result, sizeof(result), &fds[WARDEN_FD_CALLS], 0) ?: result;
	return r < 0 ? error_errno(err, r, "cannot confine the VMM") : 0;
}

static int separate(const struct corpoclaw_spec *spec, struct error *err)
{
	child_reset_signals();
	umask(022);
	if (setns(spec->netns_fd, CLONE_NEWNET) < 0)
		return error_errno(err, errno, "cannot join the sandbox's network");
	if (unshare(CLONE_NEWNS | CLONE_NEWIPC | CLONE_NEWUTS) < 0 ||
	    mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) < 0 ||
	    sethostname(HOST_NAME, strlen(HOST_NAME)) < 0 || setsid() < 0 ||
	    setrlimit(RLIMIT_CORE, &(struct rlimit){}) < 0)
		return error_errno(err, errno, "cannot make the VMM's namespaces");
	return 0;
}

static int allow_pinning(uint64_t bytes, struct error *err)
{
	if (bytes && setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){ bytes, bytes }) < 0)
		return error_errno(err, errno, "cannot let the VMM pin its guest's memory");
	return 0;
}

static int open_below(const char *folder, const char *name, struct error *err)
{
	_cleanup_free_ char *path = xasprintf("%s/%s", folder, name);
	int fd = open(path, O_PATH | O_CLOEXEC);

	return fd < 0 ? error_errno(err, errno, "cannot open %s", path) : fd;
}

/* Returns the warden's program, open. */
static int build_jail(const struct jail_launch *launch, int fds[static WARDEN_FD_END],
                      struct error *err)
{
	const struct corpoclaw_spec *spec = launch->spec;
	_cleanup_free_ char *root = xasprintf("%s/jail", spec->private_dir);
	_cleanup_close_ int warden = open_below(spec->lib_dir, WARDEN_PROGRAM, err);
	_cleanup_close_ int cgroup = open_below(spec->cgroup_dir, "workload", err);
	int r = MIN(warden, cgroup);

	if (r < 0)
		return r;
	r = separate(spec, err) ?: allow_pinning(launch->plan->locked_bytes, err);
	r = r ?: jail_root_enter(root, launch->plan, spec->host_id + 1, err);
	r = r ?: start_vmm(launch, cgroup, fds, err);
	return r ?: TAKE_FD(warden);
}

/* The exec leaves the supervisor's memory behind, and its mappings of the kernel's maps. */
static void become_warden(const struct jail_launch *launch, int program, const int *fds)
{
	_cleanup_(strings_free) struct strings argv = {};
	const struct jail_plan *plan = launch->plan;
	const char *root = plan->jailer_root ?: "/";

	strings_add(&argv, xstrdup(WARDEN_PROGRAM));
	strings_add(&argv, xasprintf("%u", launch->spec->host_id + 1));
	for (size_t i = 0; i < plan->file_count; i++) {
		const struct jail_file *file = &plan->files[i];
		const char *name = file->source ? text_path_below(file->name, root) : NULL;

		if (name)
			strings_add(&argv, xasprintf("%d/%s", file->access, name));
	}
	if (chroot(root) == 0 && chdir("/") == 0 && arrange_fds(fds, WARDEN_FD_END, &program) == 0)
		fexecve(program, argv.items, no_environment);
	dprintf(STDERR_FILENO, "cannot run the jail's warden: %m\n");
}

void jail_launch(const struct jail_launch *launch)
{
	int fds[WARDEN_FD_END] = {
		[STDIN_FILENO] = open("/dev/null", O_RDWR | O_CLOEXEC),
		[STDOUT_FILENO] = launch->log,
		[STDERR_FILENO] = launch->log,
		[WARDEN_FD_CONTROL] = launch->control,
		[WARDEN_FD_ALARM] = launch->alarm,
	};
	struct jail_outcome outcome = {};
	int warden = build_jail(launch, fds, &outcome.error);

	outcome.result = MIN(warden, 0);
	if (!packet_send(launch->control, &outcome, sizeof(outcome), -1, 0) && warden >= 0)
		become_warden(launch, warden, fds);
	_exit(EXIT_FAILURE);
}
