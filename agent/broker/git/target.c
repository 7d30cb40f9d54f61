/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/broker/git/target.h"

#include <ctype.h>
#include <fnmatch.h>
#include <string.h>

#include "base/alloc.h"

/* In lower case and decoded, twice at most, as by a front server and then the one behind it. */
static void fold(const char *text, struct buffer *out)
{
	buffer_printf(out, "%s", text);
	for (int round = 0; round < 2; round++) {
		size_t size = 0;

		for (const char *at = out->data; *at; at++) {
			int byte = (unsigned char)*at;

			if (byte == '%' && isxdigit((unsigned char)at[1]) &&
			    isxdigit((unsigned char)at[2])) {
				byte = (int)strtoul((char[]){ at[1], at[2], '\0' }, NULL, 16);
				at += 2;
			}
			out->data[size++] = (char)(byte && byte != '\\' ? tolower(byte) : '/');
		}
		buffer_truncate(out, size);
	}
}

static bool take_repository(const char *path, const char *end, struct git_target *target)
{
	target->base_length = end - path;
	return end > path && git_repository_spell(path + 1, end - path - 1, target->repository);
}

static bool is_service(const char *path, const char *last, struct git_target *target)
{
	size_t length = strlen(path), tail = strlen(last);

	return length > tail && !strcmp(path + length - tail, last) &&
	       take_repository(path, path + length - tail, target);
}

/* Where a file of the dumb protocol begins in a path, or NULL. */
static const char *find_file(const char *path, int flags)
{
	static const char *const files[] = {
		"/HEAD",           "/info/refs",           "/packed-refs",
		"/objects/info/*", "/objects/pack/pack-*", "/objects/[0-9a-f][0-9a-f]/*",
	};

	for (const char *at = strchr(path, '/'); at; at = strchr(at + 1, '/'))
		for (size_t i = 0; i < ARRAY_SIZE(files); i++)
			if (!fnmatch(files[i], at, FNM_PATHNAME | flags))
				return at;
	return NULL;
}

static enum git_service read_exactly(const char *method, const char *path, const char *query,
                                     struct git_target *target)
{
	bool posts = !strcmp(method, "POST") && !*query;
	bool reads = !strcmp(method, "GET") || !strcmp(method, "HEAD");
	const char *file = reads && !*query ? find_file(path, 0) : NULL;

	if (posts && is_service(path, "/git-receive-pack", target))
		return GIT_PUSH;
	if (posts && is_service(path, "/git-upload-pack", target))
		return GIT_FETCH;
	if (!strcmp(method, "GET") && is_service(path, "/info/refs", target) &&
	    (!strcmp(query, "service=git-upload-pack") ||
	     !strcmp(query, "service=git-receive-pack")))
		return GIT_ADVERTISE;
	return file && take_repository(path, file, target) ? GIT_FILE : GIT_NONE;
}

static bool names_service(const char *text)
{
	return strstr(text, "git-receive-pack") || strstr(text, "git-upload-pack") ||
	       strstr(text, "git-upload-archive");
}

struct git_target git_target_of(const char *method, const char *path, const char *query)
{
	_cleanup_buffer_ struct buffer loose_path = {}, loose_query = {};
	struct git_target target = {};

	target.service = read_exactly(method, path, query, &target);
	if (target.service)
		return target;
	fold(path, &loose_path);
	fold(query, &loose_query);
	if (strstr(loose_path.data, "/info/lfs") || strstr(loose_path.data, "/gitlab-lfs/"))
		target.service = GIT_LFS;
	else if (names_service(loose_path.data) || names_service(loose_query.data) ||
	         strstr(loose_path.data, ".git/") || strstr(loose_path.data, "/info/refs") ||
	         find_file(loose_path.data, FNM_CASEFOLD))
		target.service = GIT_AMBIGUOUS;
	return target;
}

struct git_target git_target_at_worst(const char *method, const char *path, const char *query)
{
	_cleanup_buffer_ struct buffer loose = {};
	_cleanup_free_ char *whole = NULL;
	struct git_target target = {};

	if (!strcmp(method, "GET") || !strcmp(method, "HEAD"))
		return target;
	target.service = read_exactly(method, path, query, &target);
	if (target.service)
		return target;
	whole = xasprintf("%s?%s", path, query);
	fold(whole, &loose);
	return (struct git_target){ .service = names_service(loose.data) ? GIT_PUSH : GIT_NONE };
}
