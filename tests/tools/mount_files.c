/* SPDX-License-Identifier: Apache-2.0 */
/*
 * mount-files LIB_DIR ROOT MOUNT_POINT HOST_ID UID [live]: mounts the guests' file server on this
 * kernel, and relays as a guest's init does. Prints the server's pid, and ends with its input.
 */
#include <fcntl.h>
#include <linux/fuse.h>
#include <poll.h>
#include <sys/mount.h>
#include <sys/socket.h>

#include "base/alloc.h"
#include "base/fd.h"
#include "base/spawn.h"
#include "plugins/vm/files/server.h"
#include "schemas/guest_protocol.h"

static char message[FUSE_MESSAGE_MAX];

static int spawn(_unused_ void *context)
{
	pid_t pid = fork();

	if (pid > 0)
		dprintf(STDOUT_FILENO, "%d ", pid);
	return pid < 0 ? -errno : pid;
}

static void relay_replies(int server, int device)
{
	struct fuse_out_header header;

	while (!fd_read_exact(server, &header, sizeof(header)) &&
	       !fd_read_exact(server, mempcpy(message, &header, sizeof(header)),
	                      header.len - sizeof(header)))
		if (write(device, message, header.len) < 0 && errno != ENOENT)
			perror("the kernel refuses a reply");
}

static void relay_requests(int device, int server)
{
	struct pollfd fds[] = { { .fd = STDIN_FILENO, .events = POLLIN },
		                { .fd = server, .events = POLLRDHUP },
		                { .fd = device, .events = POLLIN } };

	while (poll(fds, ARRAY_SIZE(fds), -1) > 0 && !fds[0].revents && !fds[1].revents) {
		ssize_t size = read(device, message, sizeof(message));

		if (size < 0 ? errno != EAGAIN : fd_write_all(server, message, size) < 0)
			break;
	}
	shutdown(server, SHUT_RDWR);
}

int main(int argc, char **argv)
{
	int device = open("/dev/fuse", O_RDWR | O_NONBLOCK | O_CLOEXEC), ours, theirs;
	_cleanup_free_ char *options = xasprintf("fd=%d,rootmode=40000,user_id=0,group_id=0,"
	                                         "allow_other,default_permissions,max_read=%u",
	                                         device, FUSE_DATA_MAX);
	struct corpoclaw_spec spec = { .size = sizeof(spec), .spawn = spawn, .live = argc > 6 };
	struct error err;

	if (argc < 6 || spawn_socket_pair(SOCK_STREAM, &ours, &theirs) < 0)
		return 2;
	spec.lib_dir = argv[1];
	spec.root = argv[2];
	spec.host_id = strtoul(argv[4], NULL, 10);
	spec.uid = spec.gid = strtoul(argv[5], NULL, 10);
	spec.allow_setid_bits = !spec.live;
	if (file_server_start(&spec, theirs, &err) < 0) {
		fprintf(stderr, "%s\n", err.message);
		return 1;
	}
	close(theirs);
	if (mount("files", argv[3], "fuse", MS_NOSUID | MS_NODEV, options) < 0) {
		perror("cannot mount");
		return 1;
	}
	dprintf(STDOUT_FILENO, "\n");
	if (fork() == 0)
		relay_replies(ours, device);
	else
		relay_requests(device, ours);
	return 0;
}
