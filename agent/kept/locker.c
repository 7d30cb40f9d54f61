/* SPDX-License-Identifier: Apache-2.0 */
#define OPENSSL_API_COMPAT 10101 /* see archive.c */

#include "agent/kept/locker.h"

#include <openssl/sha.h>

#include "agent/workspace/tree.h"
#include "base/alloc.h"
#include "base/json_text.h"
#include "base/text.h"

#define HASH_BYTES 16
#define HASH_DIGITS (2 * HASH_BYTES)

static int open_folder(int dir, const char *name, uid_t owner, mode_t mode)
{
	_cleanup_close_ int fd = -1;

	if (mkdirat(dir, name, 0700) < 0 && errno != EEXIST)
		return -errno;
	fd = openat(dir, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
	return fd < 0 || fchown(fd, owner, -1) < 0 || fchmod(fd, mode) < 0 ? -errno : TAKE_FD(fd);
}

int locker_open(const char *state_dir, uid_t owner)
{
	_cleanup_free_ char *path = path_join(state_dir, LOCKER_FOLDER);
	_cleanup_free_ char *name = xasprintf("%u", owner);
	_cleanup_close_ int top = open_folder(AT_FDCWD, path, geteuid(), 0711);

	return top < 0 ? top : open_folder(top, name, owner, 0700);
}

static void hash_words(const char *const *words, char out[static HASH_DIGITS + 1])
{
	uint8_t digest[SHA256_DIGEST_LENGTH];
	SHA256_CTX hash;

	SHA256_Init(&hash);
	for (; *words; words++)
		SHA256_Update(&hash, *words, strlen(*words) + 1);
	SHA256_Final(digest, &hash);
	text_hex(out, digest, HASH_BYTES);
}

char *locker_file_name(const struct locker_key *key)
{
	char holder[HASH_DIGITS + 1], place[HASH_DIGITS + 1];

	hash_words((const char *[]){ key->tenant, key->user, key->account, NULL }, holder);
	hash_words((const char *[]){ key->workspace, NULL }, place);
	return xasprintf("%s.%s.%s", key->name, holder, place);
}

int locker_take(int locker, const char *file, struct stat *status, json_t **label)
{
	_cleanup_close_ int fd = tree_open_file(locker, file, status);
	struct stat folder;

	if (fd < 0)
		return fd;
	/* Or it could be a hard link to another account's. */
	if (fstat(locker, &folder) < 0 || folder.st_uid != status->st_uid)
		return -EPERM;
	return archive_read_label(fd, label) ?: TAKE_FD(fd);
}

static bool is_older(const struct timespec *a, const struct timespec *b)
{
	return a->tv_sec != b->tv_sec ? a->tv_sec < b->tv_sec : a->tv_nsec < b->tv_nsec;
}

static void make_room(int locker, const char *newest)
{
	_cleanup_strings_ struct strings names = {};
	const char *holder = strchr(newest, '.'), *oldest = NULL;
	struct timespec oldest_time = {};
	size_t count = 1;

	lseek(locker, 0, SEEK_SET);
	tree_list(locker, &names);
	for (size_t i = 0; i < names.count; i++) {
		const char *name = names.items[i];
		struct stat status;

		if (strncmp(strchrnul(name, '.'), holder, 1 + HASH_DIGITS) != 0 ||
		    !strcmp(name, newest) || tree_stat(locker, name, &status) < 0)
			continue;
		count++;
		if (!oldest || is_older(&status.st_mtim, &oldest_time)) {
			oldest = name;
			oldest_time = status.st_mtim;
		}
	}
	if (oldest && count > LOCKER_STATES_MAX)
		unlinkat(locker, oldest, 0);
}

static json_t *make_label(const struct locker_key *key, const char *sandbox)
{
	const char *const fields[][2] = {
		{ "name", key->name },           { "tenant", key->tenant }, { "user", key->user },
		{ "workspace", key->workspace }, { "sandbox", sandbox },
	};
	json_t *label = json_object();

	for (size_t i = 0; i < ARRAY_SIZE(fields); i++)
		json_object_set_new(label, fields[i][0], json_escaped(fields[i][1]));
	return label;
}

/* It has no name until it is whole, so a supervisor that dies leaves nothing. */
int locker_put(int locker, const struct locker_key *key, const char *sandbox,
               const struct archive_scope *scope)
{
	_cleanup_close_ int fd = openat(locker, ".", O_TMPFILE | O_WRONLY | O_CLOEXEC, 0600);
	int r = fd < 0 ? -errno : 0;
	_cleanup_free_ char *file = locker_file_name(key), *draft = xasprintf(".%s", sandbox);
	_cleanup_free_ char *link = xasprintf("/proc/self/fd/%d", fd);
	json_auto_t *label = make_label(key, sandbox);
	struct stat folder;

	r = r ?: archive_write(scope, label, fd);
	if (r < 0)
		return r;
	if (fstat(locker, &folder) < 0 || fchown(fd, folder.st_uid, -1) < 0 || fsync(fd) < 0 ||
	    linkat(AT_FDCWD, link, locker, draft, AT_SYMLINK_FOLLOW) < 0)
		return -errno;
	if (renameat(locker, draft, locker, file) < 0) {
		r = -errno;
		unlinkat(locker, draft, 0);
		return r;
	}
	make_room(locker, file);
	return 0;
}
