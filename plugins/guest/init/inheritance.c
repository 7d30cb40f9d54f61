/* SPDX-License-Identifier: Apache-2.0 */
#include "plugins/guest/init/inheritance.h"

#include <fcntl.h>
#include <grp.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <sys/socket.h>

#include "base/child.h"
#include "base/fd.h"
#include "base/spawn.h"
#include "plugins/guest/relay.h"

#define STDIO_COUNT 3

int memory_file(struct order_value contents)
{
	_cleanup_close_ int fd = memfd_create("order", MFD_CLOEXEC);

	/* The reader shares the offset, which stays at the start. */
	if (fd < 0 || pwrite(fd, contents.data ?: "", contents.size, 0) != (ssize_t)contents.size)
		return -(errno ?: ENOSPC);
	return TAKE_FD(fd);
}

static int open_streams(int relay, uint64_t flags, struct inheritance *out)
{
	for (int i = 0; i < STDIO_COUNT; i++) {
		_cleanup_close_ int ours = -1;
		bool input = i == STDIN_FILENO;
		int ends[2], r;

		if (i == STDERR_FILENO && (flags & GUEST_MERGES_OUTPUT)) {
			out->fds[i] = fcntl(out->fds[STDOUT_FILENO], F_DUPFD_CLOEXEC, 0);
			return out->fds[i] < 0 ? -errno : 0;
		}
		if (pipe2(ends, O_CLOEXEC) < 0)
			return -errno;
		ours = ends[input];
		out->fds[i] = ends[!input];
		/* So that /dev/stdout can be opened. */
		if (fchown(ours, out->uid, out->gid) < 0)
			return -errno;
		r = relay_attach(relay, STREAM_STDIN + i, ours, input ? MUX_WRITES : MUX_READS);
		if (r < 0)
			return r;
	}
	return 0;
}

static int open_exec_line(int relay, uint64_t flags, struct inheritance *out)
{
	_cleanup_close_ int ours = -1;
	int r = spawn_socket_pair(SOCK_STREAM, &ours, &out->fds[INIT_FD_EXECS - INIT_FD_STDIN]);

	if (r < 0 || !(flags & GUEST_TAKES_EXECS))
		return r;
	return relay_attach(relay, STREAM_EXECS, ours, MUX_READS | MUX_WRITES);
}

int inheritance_make(struct inheritance *out, int relay, struct reader order, int *control)
{
	const struct init_message go = { INIT_PROTOCOL_VERSION, INIT_GO, 0, 0 };
	int *launch = &out->fds[INIT_FD_LAUNCH - INIT_FD_STDIN];

	out->uid = order_number(order, FIELD_UID);
	out->gid = order_number(order, FIELD_GID);
	*launch = memory_file(order_find(order, FIELD_LAUNCH));
	return MIN(*launch, 0) ?: open_streams(relay, order_number(order, FIELD_FLAGS), out) ?:
	       open_exec_line(relay, order_number(order, FIELD_FLAGS), out) ?:
	       spawn_socket_pair(SOCK_STREAM, control, &out->fds[INIT_FD_CONTROL - INIT_FD_STDIN]) ?:
	       fd_write_all(*control, &go, sizeof(go));
}

void inheritance_close(struct inheritance *inheritance)
{
	for (size_t i = 0; i < INIT_FD_COUNT; i++)
		closep(&inheritance->fds[i]);
}

int inheritance_open_program(void)
{
	_cleanup_close_ int file = open(GUEST_SANDBOX_INIT, O_PATH | O_CLOEXEC);
	int program = file < 0 ? -1 : fcntl(file, F_DUPFD_CLOEXEC, INIT_FD_END);

	return program < 0 ? -errno : program;
}

int inheritance_execute(const struct inheritance *inheritance, int program)
{
	int r = child_place_fds(inheritance->fds, INIT_FD_COUNT, INIT_FD_STDIN);

	if (r < 0 || setgroups(0, NULL) < 0 || setgid(inheritance->gid) < 0)
		return r ?: -errno;
	setsid();
	fexecve(program, (char *const[]){ "init", NULL }, (char *const[]){ NULL });
	_exit(EXIT_FAILURE);
}

int view_mount(int relay, const char *target)
{
	_cleanup_close_ int device = open("/dev/fuse", O_RDWR | O_CLOEXEC);
	char options[160];

	snprintf(options, sizeof(options),
	         "fd=%d,rootmode=40000,user_id=0,group_id=0,allow_other,default_permissions,"
	         "max_read=%u",
	         device, FUSE_DATA_MAX);
	if (device < 0 ||
	    mount("corpoclaw", target, "fuse", MS_NOSUID | MS_NODEV | MS_NOATIME, options) < 0)
		return -errno;
	return relay_attach(relay, STREAM_FILES, device,
	                    MUX_READS | MUX_WRITES | MUX_WHOLE_MESSAGES);
}
