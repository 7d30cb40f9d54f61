/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Process 1 of the container in Kata's guest. It takes one order on its channel, mounts the host's
 * files and starts the sandbox's init in them. The machine, its clock and its network are Kata's.
 */
#include <sched.h>
#include <signal.h>
#include <sys/mount.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <sys/wait.h>

#include "base/alloc.h"
#include "base/fd.h"
#include "base/file.h"
#include "plugins/guest/init/guest.h"
#include "plugins/guest/init/inheritance.h"
#include "plugins/guest/relay.h"
#include "plugins/kata/keeper.h"

#define FUSE_DEVICE "/dev/fuse"

static int relay, control;

/* The keeper passes this on. */
static int check(const char *what, int result)
{
	if (result >= 0)
		return result;
	dprintf(STDERR_FILENO, "the guest cannot %s: %s\n", what, strerror(-result));
	_exit(STATUS_NOT_STARTED);
}

static int or_errno(long result)
{
	return result < 0 ? -errno : (int)result;
}

static int open_channel(void)
{
	_cleanup_close_ int requests = -1, far_end = -1;
	int r = spawn_socket_pair(SOCK_SEQPACKET, &relay, &requests) ?: spawn_socket_pair(SOCK_STREAM, &control, &far_end) ?: or_errno(fork());

	/*
	 * It keeps our ends open too, so the host sees none close before the keeper has said why.
	 */
	if (r == 0)
		_exit(-relay_run_on_pipes(STDIN_FILENO, STDOUT_FILENO, requests));
	return MIN(r, 0) ?: relay_attach(relay, STREAM_CONTROL, far_end, MUX_READS | MUX_WRITES);
}

static int take_order(struct buffer *out)
{
	struct order_header header;
	int r = fd_read_exact(control, &header, sizeof(header));

	if (!r && (header.tag != ORDER_LAUNCH || header.size > ORDER_SIZE_MAX))
		return -EPROTO;
	return r ?: fd_read_exact(control, buffer_extend(out, header.size), header.size);
}

/* Nothing of the workload has run yet, so this is still our own word. */
static void refuse_host_kernel(struct reader order, struct buffer *boot_id)
{
	const char *hosts = order_text(order_find(order, FIELD_HOST_BOOT_ID));

	check("read its boot id", file_read(AT_FDCWD, BOOT_ID_PATH, BOOT_ID_MAX, boot_id));
	if (hosts && boot_id->size && strcmp(hosts, boot_id->data) != 0)
		return;
	dprintf(STDERR_FILENO, "its container is on the host's own kernel, and in no virtual "
	                       "machine; mend the class in containerd's configuration\n");
	_exit(STATUS_NOT_STARTED);
}

static int prepare_stage(const struct buffer *boot_id)
{
	return or_errno(mount("stage", GUEST_STAGE, "tmpfs", MS_NOSUID, "mode=755")) ?:
	       or_errno(mount("none", "/sys/fs/cgroup", "tmpfs", MS_NOSUID, "mode=755")) ?:
	       or_errno(mkdir(GUEST_CGROUP, 0755)) ?: furnish_prepare() ?:
	       file_replace(AT_FDCWD, GUEST_BOOT_ID, boot_id->data, boot_id->size, 0444, false);
}

static int mount_files(void)
{
	if (mknod(FUSE_DEVICE, S_IFCHR | 0600, makedev(10, 229)) < 0 && errno != EEXIST)
		return -errno;
	return view_mount(relay, GUEST_ROOT);
}

/* A chroot, and no more: from inside one, the kernel gives nobody a user namespace. */
static _Noreturn void become_sandbox_init(struct inheritance *inheritance)
{
	int program = check("open its init", inheritance_open_program());

	check("furnish the command's root", furnish_root(false));
	check("enter the command's root", or_errno(chdir(GUEST_ROOT)) ?: or_errno(chroot(".")));
	check("start the sandbox's init", inheritance_execute(inheritance, program));
	_exit(EXIT_FAILURE);
}

static int start_command(struct reader order, pid_t *pid)
{
	_cleanup_(inheritance_close) struct inheritance inheritance = INHERITANCE_INIT;
	int init = -1, r = inheritance_make(&inheritance, relay, order, &init);

	*pid = r
	               ?: or_errno(syscall(SYS_clone, CLONE_NEWNS | CLONE_NEWPID | SIGCHLD, NULL,
	                                   NULL, NULL, NULL));
	if (*pid == 0)
		become_sandbox_init(&inheritance);
	return *pid < 0 ? *pid : init;
}

/* Passes the messages of the host and of the sandbox's init to each other, up to the last. */
static int mediate(int init)
{
	for (;;) {
		struct pollfd fds[] = { { init, POLLIN, 0 }, { control, POLLIN, 0 } };
		struct init_message message;

		poll(fds, ARRAY_SIZE(fds), -1);
		if (fds[0].revents) {
			if (fd_read_exact(init, &message, sizeof(message)) < 0)
				return INIT_STATUS_KILLED;
			if (message.type == INIT_EXITED)
				return message.value;
			fd_write_all(control, &message, sizeof(message));
		}
		if (fds[1].revents) {
			check("hear the host", fd_read_exact(control, &message, sizeof(message)));
			fd_write_all(init, &message, sizeof(message));
		}
	}
}

/* The host hears the status last: after the files' last pages, and the output. */
static void finish(pid_t pid, int init, int status)
{
	struct init_message message = { INIT_PROTOCOL_VERSION, INIT_EXITED, status, 0 };
	int ending = 0;

	close(init);
	waitpid(pid, &ending, 0);
	if (WIFEXITED(ending) && WEXITSTATUS(ending) == STATUS_NOT_STARTED)
		_exit(STATUS_NOT_STARTED);
	relay_drain(relay, STREAM_STDOUT);
	relay_drain(relay, STREAM_STDERR);
	relay_await_drained(relay);
	fd_write_all(control, &message, sizeof(message));
	while (fd_read_exact(control, &message, sizeof(message)) == 0)
		;
}

int main(void)
{
	_cleanup_buffer_ struct buffer body = {}, boot_id = {};
	struct reader order;
	pid_t pid;
	int init;

	umask(0);
	signal(SIGPIPE, SIG_IGN);
	check("open its channel", open_channel());
	check("read its order", take_order(&body));
	order = reader_of(body.data, body.size);
	refuse_host_kernel(order, &boot_id);
	/* The command's own port 80 is nobody else's. */
	file_printf(AT_FDCWD, "/proc/sys/net/ipv4/ip_unprivileged_port_start", "0");
	check("prepare /dev and /sys", prepare_stage(&boot_id));
	check("mount the sandbox's files through FUSE", mount_files());
	init = check("start the sandbox's init", start_command(order, &pid));
	finish(pid, init, mediate(init));
	return EXIT_SUCCESS;
}
