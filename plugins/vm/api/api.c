/* SPDX-License-Identifier: Apache-2.0 */
#include "plugins/vm/api/api.h"

#include <fcntl.h>
#include <net/if.h>
#include <poll.h>
#include <stdarg.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/json.h"
#include "plugins/vm/api/process.h"

#define RETRY_NS 250000

int api_describe_link(const struct corpoclaw_network *network, struct api_link *out,
                      struct error *err)
{
	size_t length = strspn(network->tap, "abcdefghijklmnopqrstuvwxyz0123456789");
	const uint8_t *mac = network->mac;

	if (length == 0 || length >= IFNAMSIZ || network->tap[length])
		return error_set(err, EINVAL, "the tap's name must be 1 to %d letters and digits",
		                 IFNAMSIZ - 1);
	out->tap = network->tap;
	snprintf(out->mac, sizeof(out->mac), "%02x:%02x:%02x:%02x:%02x:%02x", mac[0], mac[1],
	         mac[2], mac[3], mac[4], mac[5]);
	return 0;
}

char *api_snapshot_file(const struct corpoclaw_machine *machine, const char *name)
{
	return machine->restore_from ? xasprintf("%s%s", machine->restore_from, name) : NULL;
}

int api_prepare(struct vm *vm, char **path, struct error *err)
{
	_cleanup_close_ int kvm = open("/dev/kvm", O_RDWR | O_CLOEXEC);
	uint32_t id = vm->spec->host_id + 1;

	/* A jail has a node of its own, which would reach a KVM that the host has put away. */
	if (kvm < 0)
		return error_errno(err, errno, "cannot open /dev/kvm");
	*path = xasprintf("%s" API_FOLDER, vm->spec->private_dir);
	if (mkdir(*path, 0700) < 0 || chown(*path, id, id) < 0)
		return error_errno(err, errno, "cannot make a folder for the VMM's sockets");
	vm->vsock_path = xasprintf("%s" API_VSOCK, vm->spec->private_dir);
	return 0;
}

/* The folder is the VMM's to write, so a link in it must not lead root to another socket. */
static int find_listener(struct vm *vm, const char *path, struct ucred *listener)
{
	_cleanup_close_ int node = open(path, O_PATH | O_NOFOLLOW | O_CLOEXEC), fd = -1;
	const struct sockaddr_un place = http_address(node);
	socklen_t size = sizeof(*listener);
	struct stat status;

	if (node < 0 || fstat(node, &status) < 0)
		return -errno;
	if (!S_ISSOCK(status.st_mode))
		return -ENOTSOCK;
	fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
	if (fd < 0 || connect(fd, (const struct sockaddr *)&place, sizeof(place)) < 0 ||
	    getsockopt(fd, SOL_SOCKET, SO_PEERCRED, listener, &size) < 0)
		return -errno;
	vm->api_fd = TAKE_FD(node);
	return 0;
}

/* Returns its pid. Nothing tells of a listen(), and it comes within milliseconds. */
static int await_listener(struct vm *vm, const char *folder, struct error *err)
{
	_cleanup_free_ char *path = xasprintf("%s%s", folder, strrchr(API_SOCKET, '/'));
	uint64_t deadline = clock_ns(CLOCK_MONOTONIC) + HTTP_PATIENCE_MS * NS_PER_MS;
	struct pollfd gone = { .fd = vm->jail.pidfd, .events = POLLIN };

	while (clock_ns(CLOCK_MONOTONIC) < deadline) {
		struct ucred listener = {};
		int r = find_listener(vm, path, &listener);

		if (r == 0)
			return listener.pid;
		if (r != -ENOENT && r != -ECONNREFUSED)
			return error_errno(err, r, "cannot connect to the VMM");
		if (ppoll(&gone, 1, &(struct timespec){ .tv_nsec = RETRY_NS }, NULL) > 0)
			return error_set(err, ESRCH, "the VMM ended before it took a request");
	}
	return error_set(err, ETIMEDOUT, "the VMM did not listen within %d s",
	                 HTTP_PATIENCE_MS / 1000);
}

static int check_version(int node, const struct api_version *oldest, struct error *err)
{
	const struct http_request request = { .method = "GET", .path = oldest->path };
	json_auto_t *answer = NULL;
	_cleanup_free_ char *number = NULL;
	const char *text;
	int r = http_exchange(node, &request, &answer, err);

	if (r < 0)
		return r;
	text = json_member_text(answer, oldest->field);
	number = xstrndup(text, strspn(text, "0123456789."));
	if (!*number)
		return error_set(err, EBADMSG, "the VMM does not say which version it is");
	if (strverscmp(number, oldest->number) < 0)
		return error_set(err, ENOTSUP,
		                 "version %s is too old: install %s or later, which %s", number,
		                 oldest->number, oldest->reason);
	return 0;
}

int api_connect(struct vm *vm, const char *folder, const struct api_version *oldest,
                struct error *err)
{
	int pid = await_listener(vm, folder, err);

	if (pid < 0)
		return pid;
	return process_check_jailed(pid, vm->spec, err) ?: check_version(vm->api_fd, oldest, err) ?: pid;
}

int api_send(struct vm *vm, struct error *err, const struct http_request *request,
             const char *format, ...)
{
	struct http_request whole = *request;
	json_auto_t *body = NULL;
	json_error_t problem;
	va_list arguments;

	va_start(arguments, format);
	body = json_vpack_ex(&problem, 0, format, arguments);
	va_end(arguments);
	if (!body)
		return error_set(err, EINVAL, "cannot write %s: %s", request->path, problem.text);
	whole.body = body;
	return http_exchange(vm->api_fd, &whole, NULL, err);
}
