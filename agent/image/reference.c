/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/image/reference.h"

#include <ctype.h>
#include <linux/magic.h>
#include <linux/openat2.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include "agent/image/protocol.h"
#include "base/alloc.h"
#include "base/file.h"

#define WORD "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_.-"

static int open_plain(int dir, const char *path)
{
	/* O_PATH first, since merely opening a device can act on it. */
	_cleanup_close_ int handle =
		file_open_resolved(dir, path, O_PATH, 0, RESOLVE_NO_MAGICLINKS);
	struct statfs filesystem;
	struct stat status;
	char again[32];

	if (handle < 0)
		return handle;
	if (fstat(handle, &status) < 0 || fstatfs(handle, &filesystem) < 0)
		return -errno;
	/* /proc/self would be ours, whoever asks. */
	if (filesystem.f_type == PROC_SUPER_MAGIC ||
	    !(S_ISREG(status.st_mode) || S_ISDIR(status.st_mode)))
		return -EMEDIUMTYPE;
	snprintf(again, sizeof(again), "/proc/self/fd/%d", handle);
	return file_open_resolved(AT_FDCWD, again, O_RDONLY, 0, 0);
}

int image_open_as(const struct identity *user, int dir, const char *path)
{
	int r = identity_enter(user);

	if (r < 0)
		return r;
	r = open_plain(dir, path);
	identity_leave();
	return r;
}

static int open_path(const struct image_request *request, const char *path, size_t length)
{
	_cleanup_free_ char *full =
		*path == '/' ? xstrndup(path, length)
			     : xasprintf("%s/%.*s", request->directory, (int)length, path);

	return length ? image_open_as(request->user, AT_FDCWD, full) : -ENOENT;
}

/* PATH[:NAME], where either may hold colons: the longest path that exists wins. */
static int open_local(const struct image_request *request, const char *text,
                      struct image_reference *out, struct error *err)
{
	const char *end = text + strlen(text);
	int fd = open_path(request, text, end - text);

	while (fd == -ENOENT && (end = memrchr(text, ':', end - text)))
		fd = open_path(request, text, end - text);
	if (fd == -EMEDIUMTYPE)
		return error_set(err, fd, "it is neither a folder nor an ordinary file");
	if (fd < 0)
		return error_errno(err, fd, "cannot open it");
	out->source = fd;
	out->name = xstrdup(end && *end ? end + 1 : "");
	return 0;
}

static int parse_remote(const char *text, struct image_reference *out, struct error *err)
{
	const char *at = strchrnul(text, '@');
	char *colon;

	out->name = xstrndup(text, at - text);
	if (*at)
		out->digest = xstrdup(at + 1);
	colon = strrchr(out->name, ':');
	if (colon && !strchr(colon, '/')) {
		out->tag = xstrdup(colon + 1);
		*colon = '\0';
	}
	if (out->digest && !digest_is_valid(out->digest))
		return error_set(err, EINVAL, "a digest is sha256: and 64 lower-case hex digits");
	if (strstr(text, "://"))
		return error_set(err, EINVAL, "write HOST/REPOSITORY:TAG, not a URL");
	if (!isalnum((unsigned char)*out->name) || out->name[strspn(out->name, WORD "/:")] ||
	    (out->tag && (!*out->tag || out->tag[strspn(out->tag, WORD)])))
		return error_set(
			err, EINVAL,
			"write [HOST/]REPOSITORY[:TAG][@DIGEST], or ./PATH for a local image");
	return 0;
}

static bool looks_like_path(const char *text)
{
	static const char *const endings[] = { ".tar", ".tar.gz", ".tgz", ".tar.zst" };
	size_t length = strcspn(text, ":");

	for (size_t i = 0; i < ARRAY_SIZE(endings); i++) {
		size_t ending = strlen(endings[i]);

		if (length > ending && !strncasecmp(text + length - ending, endings[i], ending))
			return true;
	}
	return *text == '/' || *text == '.';
}

/* The last run could have planted it, so it must not stand in for a registry's image. */
static bool has_local_namesake(const struct image_request *request, const char *text)
{
	_cleanup_free_ char *marker = xasprintf("%.*s/index.json", (int)strcspn(text, ":@"), text);
	_cleanup_close_ int fd = open_path(request, marker, strlen(marker));

	return fd >= 0;
}

int image_reference_open(const struct image_request *request, struct image_reference *out,
                         struct error *err)
{
	static const char *const local[] = { "oci:", "oci-archive:", "docker-archive:" };
	const char *text = request->reference;

	*out = (struct image_reference){ .source = -1 };
	for (size_t i = 0; i < ARRAY_SIZE(local); i++)
		if (text_starts_with(text, local[i]))
			return open_local(request, text + strlen(local[i]), out, err);
	if (text_starts_with(text, "docker://"))
		return parse_remote(text + strlen("docker://"), out, err);
	if (looks_like_path(text))
		return open_local(request, text, out, err);
	if (has_local_namesake(request, text))
		return error_set(
			err, EINVAL,
			"write ./%s for the folder here, or docker://%s for the registry's", text,
			text);
	return parse_remote(text, out, err);
}

void image_reference_free(struct image_reference *reference)
{
	closep(&reference->source);
	free(reference->name);
	free(reference->tag);
	free(reference->digest);
}
