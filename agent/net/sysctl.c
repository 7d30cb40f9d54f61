/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/net/sysctl.h"

#include <sys/socket.h>

#include "base/alloc.h"
#include "base/file.h"

static char *path_of(int family, const char *interface, const char *key)
{
	return xasprintf("/proc/sys/net/ipv%d/conf/%s/%s", family == AF_INET ? 4 : 6, interface,
	                 key);
}

int interface_sysctl_get(int family, const char *interface, const char *key)
{
	_cleanup_free_ char *path = path_of(family, interface, key);
	_cleanup_buffer_ struct buffer text = {};
	int r = file_read(AT_FDCWD, path, 32, &text);

	return r < 0 ? r : (int)strtol(text.data, NULL, 10);
}

int interface_sysctl_set(int family, const char *interface, const char *key, int value)
{
	_cleanup_free_ char *path = path_of(family, interface, key);

	return file_printf(AT_FDCWD, path, "%d", value);
}
