/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/sensor/route.h"

#include <limits.h>

#include "base/alloc.h"

static void drop_last_name(struct buffer *path)
{
	if (path->size)
		buffer_truncate(path, strrchr(path->data, '/') - path->data);
}

void route_follow(int root, const char *path, struct buffer *out)
{
	_cleanup_free_ char *pending = xstrdup(path);
	char *rest = pending, target[PATH_MAX];
	int lookups = 0;

	while (rest) {
		const char *name = strsep(&rest, "/");
		ssize_t length;

		if (!strcmp(name, ".."))
			drop_last_name(out);
		if (!*name || !strcmp(name, ".") || !strcmp(name, ".."))
			continue;
		buffer_printf(out, "/%s", name);
		if (++lookups > ROUTE_LOOKUPS_MAX)
			continue;
		length = readlinkat(root, out->data + 1, target, sizeof(target));
		if (length <= 0)
			continue;

		drop_last_name(out);
		if (*target == '/')
			buffer_truncate(out, 0);
		rest = xasprintf("%.*s/%s", (int)length, target, rest ?: "");
		free(pending);
		pending = rest;
	}
	if (!out->size)
		buffer_printf(out, "/");
}
