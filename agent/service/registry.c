/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/service/registry.h"

#include <errno.h>
#include <fcntl.h>
#include <openssl/sha.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/text.h"

#define FROM_SANDBOX "../../" SERVICES_FOLDER
#define BACKLOG 4096

/* Hashed, since a tenant and a name together are too long for a socket's path. */
static struct sockaddr_un place_of(int registry, const char *tenant, const char *name)
{
	_cleanup_free_ char *whole = xasprintf("%s.%s", name, tenant);
	struct sockaddr_un place = { .sun_family = AF_UNIX };
	int length = sprintf(place.sun_path, "/proc/self/fd/%d/", registry);
	uint8_t digest[SHA256_DIGEST_LENGTH];

	SHA256((const uint8_t *)whole, strlen(whole), digest);
	text_hex(place.sun_path + length, digest, sizeof(digest));
	return place;
}

static int new_socket(void)
{
	return socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
}

int service_registry_open(int sandbox_dir)
{
	int fd;

	if (mkdirat(sandbox_dir, FROM_SANDBOX, 0700) < 0 && errno != EEXIST)
		return -errno;
	fd = openat(sandbox_dir, FROM_SANDBOX, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
	return fd < 0 ? -errno : fd;
}

int service_registry_call(int registry, const char *tenant, const char *name)
{
	const struct sockaddr_un place = place_of(registry, tenant, name);
	_cleanup_close_ int fd = new_socket();

	if (fd < 0 || connect(fd, (const struct sockaddr *)&place, sizeof(place)) < 0)
		return errno == ECONNREFUSED ? -ENOENT : -errno;
	return TAKE_FD(fd);
}

static int claim_locked(int registry, const char *tenant, const char *name)
{
	const struct sockaddr_un place = place_of(registry, tenant, name);
	_cleanup_close_ int holder = service_registry_call(registry, tenant, name), fd = -1;

	if (holder != -ENOENT)
		return holder >= 0 || holder == -EAGAIN ? -EADDRINUSE : holder;
	unlink(place.sun_path);
	fd = new_socket();
	if (fd < 0 || bind(fd, (const struct sockaddr *)&place, sizeof(place)) < 0 ||
	    listen(fd, BACKLOG) < 0)
		return -errno;
	return TAKE_FD(fd);
}

int service_registry_claim(int registry, const char *tenant, const char *name)
{
	int r;

	if (flock(registry, LOCK_EX) < 0)
		return -errno;
	r = claim_locked(registry, tenant, name);
	flock(registry, LOCK_UN);
	return r;
}

void service_registry_release(int registry, const char *tenant, const char *name)
{
	const struct sockaddr_un place = place_of(registry, tenant, name);

	unlink(place.sun_path);
}
