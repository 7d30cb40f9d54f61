/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/cni/pod_cgroup.h"

#include <glob.h>
#include <string.h>

#include "agent/cni/call.h"
#include "base/alloc.h"
#include "base/cleanup.h"

#define SLICE ".slice"

/* systemd keeps a-b-c.slice in /a.slice/a-b.slice. */
static char *expand(const char *parent)
{
	struct buffer path = {};

	for (const char *dash = parent;
	     !strchr(parent, '/') && strstr(parent, SLICE) && (dash = strchr(dash + 1, '-'));)
		buffer_printf(&path, "/%.*s" SLICE, (int)(dash - parent), parent);
	buffer_printf(&path, "%s%s", *parent == '/' ? "" : "/", parent);
	return buffer_take(&path);
}

/* Never inside a pod's cgroup, where a workload may have made one of the same name. */
static char *search(const char *root, const char *uid)
{
	_cleanup_free_ char *escaped = xstrdup(uid), *pattern = NULL;
	_cleanup_(globfree) glob_t found = {};

	for (char *dash = escaped; (dash = strchr(dash, '-'));)
		*dash = '_';
	pattern = xasprintf("%s{{,/*}/kubepods{,/besteffort,/burstable}/pod%s,"
	                    "{,/*.slice}/*kubepods.slice{,/*-besteffort.slice,/*-burstable.slice}"
	                    "/*-pod%s.slice}",
	                    root, uid, escaped);
	if (glob(pattern, GLOB_BRACE, NULL, &found) != 0 || found.gl_pathc != 1)
		return xstrdup("");
	return xstrdup(found.gl_pathv[0] + strlen(root));
}

char *pod_cgroup_find(const char *root, const char *parent, const char *uid)
{
	_cleanup_free_ char *path = NULL, *whole = NULL;

	if (!parent || !*parent)
		return cni_is_id(uid) ? search(root, uid) : xstrdup("");
	path = expand(parent);
	whole = xasprintf("%s%s", root, path);
	return strstr(path, "/..") || access(whole, F_OK) < 0 ? xstrdup("") : TAKE_PTR(path);
}
