/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/enclave/address.h"

#include <ctype.h>
#include <string.h>
#include <sys/stat.h>

#include "base/cleanup.h"
#include "base/dead_socket.h"

#define LAST_ROOT_PORT 1023
#define CONNECT_PATIENCE_S 10
#define BACKLOG 256

/* Returns what follows it, or NULL. The highest number stands for "any" in both places. */
static const char *read_number(const char *text, unsigned int *out)
{
	char *rest;
	unsigned long long number = strtoull(text, &rest, 10);

	*out = number;
	return isdigit((unsigned char)*text) && number < VMADDR_CID_ANY ? rest : NULL;
}

static bool read_vsock(const char *text, bool listens, struct sockaddr_vm *out)
{
	*out = (struct sockaddr_vm){ .svm_family = AF_VSOCK, .svm_cid = VMADDR_CID_ANY };
	text = listens && !strncasecmp(text, "any", 3) ? text + 3
	                                               : read_number(text, &out->svm_cid);
	text = text && *text == ':' ? read_number(text + 1, &out->svm_port) : NULL;
	return text && !*text;
}

int enclave_address_parse(const char *text, bool listens, struct enclave_address *out,
                          struct error *err)
{
	*out = (struct enclave_address){ .size = sizeof(out->vsock) };
	if (!strncasecmp(text, "vsock:", 6) && read_vsock(text + 6, listens, &out->vsock))
		return 0;
	if (strncasecmp(text, "unix:/", 6) != 0)
		return error_set(err, EINVAL,
		                 "'%.80s' is not an address; write vsock:%s:PORT or unix:/PATH",
		                 text, listens ? "any" : "CID");
	if (strlen(text + 5) >= sizeof(out->path.sun_path))
		return error_set(err, EINVAL, "a socket's path has %zu bytes at most",
		                 sizeof(out->path.sun_path) - 1);
	out->path = (struct sockaddr_un){ .sun_family = AF_UNIX };
	memcpy(out->path.sun_path, text + 5, strlen(text + 5));
	out->size = sizeof(out->path);
	return 0;
}

/* From a random one on, since the far side may still remember the last. */
static int bind_root_port(int fd)
{
	struct sockaddr_vm own = { .svm_family = AF_VSOCK, .svm_cid = VMADDR_CID_ANY };
	unsigned int first = arc4random_uniform(LAST_ROOT_PORT);

	for (unsigned int i = 0; i < LAST_ROOT_PORT; i++) {
		own.svm_port = 1 + (first + i) % LAST_ROOT_PORT;
		if (!bind(fd, (struct sockaddr *)&own, sizeof(own)))
			return 0;
		if (errno != EADDRINUSE)
			break;
	}
	return -1;
}

int enclave_connect(const struct enclave_address *address)
{
	_cleanup_close_ int fd = socket(address->any.sa_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
	const struct timeval patience = { .tv_sec = CONNECT_PATIENCE_S };

	if (fd < 0 || (address->any.sa_family == AF_VSOCK && bind_root_port(fd) < 0) ||
	    setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof(patience)) < 0 ||
	    connect(fd, &address->any, address->size) < 0)
		return -errno;
	return TAKE_FD(fd);
}

int enclave_listen(const struct enclave_address *address)
{
	_cleanup_close_ int fd = socket(address->any.sa_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
	bool has_path = address->any.sa_family == AF_UNIX;

	if (fd < 0)
		return -errno;
	if (has_path)
		dead_socket_remove(&address->path);
	if ((has_path && fchmod(fd, 0600) < 0) || bind(fd, &address->any, address->size) < 0 ||
	    listen(fd, BACKLOG) < 0)
		return -errno;
	return TAKE_FD(fd);
}

bool enclave_caller_is_root(const struct enclave_address *caller)
{
	return caller->any.sa_family == AF_UNIX || caller->vsock.svm_port <= LAST_ROOT_PORT;
}
