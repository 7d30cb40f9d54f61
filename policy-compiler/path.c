/* SPDX-License-Identifier: Apache-2.0 */
#include <limits.h>
#include <string.h>

#include "base/alloc.h"
#include "base/text.h"
#include "policy-compiler/values.h"

char *policy_normalise_path(const char *path)
{
	bool absolute = *path == '/';
	struct buffer out = {}; /* a slash before each part */
	size_t floor = 0;       /* where the leading ".." parts end */

	while (*(path += strspn(path, "/"))) {
		size_t length = strcspn(path, "/");
		bool up = length == 2 && !strncmp(path, "..", 2);

		if (up && out.size > floor) {
			buffer_truncate(&out, strrchr(out.data, '/') - out.data);
		} else if (up ? !absolute : length != 1 || *path != '.') {
			buffer_append(&out, "/", 1);
			buffer_append(&out, path, length);
			floor = up ? out.size : floor;
		}
		path += length;
	}
	if (!out.size)
		buffer_printf(&out, absolute ? "/" : "/.");
	if (!absolute)
		buffer_drop_front(&out, 1);
	return buffer_take(&out);
}

int policy_parse_path(const char *text, struct buffer *out, struct error *err)
{
	const char *in_home = text_path_below(text, "~");
	_cleanup_free_ char *path = NULL;

	if (strlen(text) >= PATH_MAX)
		return error_set(err, EINVAL, "this path is too long; the limit is %d bytes",
		                 PATH_MAX - 1);
	if (strpbrk(text, "*?[{"))
		return error_set(err, EINVAL,
		                 "'%.200s': globs and wildcards are refused; name each file, or a "
		                 "folder, which covers all that is in it",
		                 text);
	if (*text == '$' || (*text == '~' && !in_home))
		return error_set(err, EINVAL,
		                 "'%.200s': only '~/' is expanded; write that, a full path, or one "
		                 "relative to the workspace",
		                 text);
	path = policy_normalise_path(in_home ? in_home + strspn(in_home, "/") : text);
	if (text_path_below(path, ".."))
		return error_set(err, EINVAL, "'%.200s' leads out of the %s; write the full path",
		                 text, in_home ? "home folder" : "workspace");
	if (in_home && !strcmp(path, "."))
		buffer_printf(out, "~");
	else if (in_home)
		buffer_printf(out, "~/%s", path);
	else
		buffer_printf(out, "%s%s", *path == '~' ? "./" : "", path);
	return 0;
}

int policy_parse_absolute_path(const char *text, char **out, struct error *err)
{
	*out = xstrdup(text);
	return *text == '/' ? 0 : error_set(err, EINVAL, "'%s' is not an absolute path", text);
}

bool policy_path_is_runtimes(const char *path)
{
	return text_path_below(path, "/proc") || text_path_below(path, "/sys") ||
	       text_path_below(path, "/dev");
}

bool path_rules_hold(const struct path_rules *list, const char *path)
{
	for (size_t i = 0; i < list->count; i++)
		if (text_path_below(path, list->rules[i].path))
			return true;
	return false;
}

char *policy_expand_path(const char *path, const char *home, const char *workspace)
{
	const char *in_home = text_path_below(path, "~");
	_cleanup_free_ char *joined = NULL;

	if (*path == '/')
		return policy_normalise_path(path);
	joined = xasprintf("%s/%s", in_home ? home : workspace, in_home ?: path);
	return policy_normalise_path(joined);
}
