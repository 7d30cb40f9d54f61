/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/attach/ended.h"

#include <string.h>
#include <sys/stat.h>
#include <time.h>

#include "agent/api/channel.h"
#include "base/alloc.h"
#include "base/file.h"
#include "base/message.h"
#include "base/text.h"

#define ENDED_VERSION 1

struct ended_entry {
	char name[32];
	uid_t owner;
	struct timespec written;
};

static char *folder_of(const char *state_dir)
{
	return xasprintf("%s/ended", state_dir);
}

static int newest_first(const void *one, const void *other)
{
	const struct timespec *a = &((const struct ended_entry *)one)->written,
			      *b = &((const struct ended_entry *)other)->written;

	if (a->tv_sec != b->tv_sec)
		return a->tv_sec > b->tv_sec ? -1 : 1;
	return (a->tv_nsec < b->tv_nsec) - (a->tv_nsec > b->tv_nsec);
}

static size_t list_entries(DIR *folder, struct ended_entry **out)
{
	size_t count = 0;

	for (const struct dirent *file; folder && (file = readdir(folder));) {
		struct ended_entry entry = {};
		struct stat status;
		char *rest;

		entry.owner = strtoul(file->d_name, &rest, 10);
		if (*rest != '-' || strchr(rest, '.') ||
		    strlen(file->d_name) >= sizeof(entry.name) ||
		    fstatat(dirfd(folder), file->d_name, &status, AT_SYMLINK_NOFOLLOW) < 0)
			continue;
		memcpy(entry.name, file->d_name, strlen(file->d_name));
		entry.written = status.st_mtim;
		*ARRAY_PUSH(*out, count) = entry;
	}
	if (count)
		qsort(*out, count, sizeof(**out), newest_first);
	return count;
}

void ended_prune(const char *state_dir)
{
	_cleanup_free_ char *path = folder_of(state_dir);
	_cleanup_closedir_ DIR *folder = opendir(path);
	_cleanup_free_ struct ended_entry *entries = NULL;
	size_t count = list_entries(folder, &entries);
	time_t oldest = time(NULL) - ENDED_KEPT_SECONDS;

	for (size_t i = 0; i < count; i++) {
		size_t newer = 0;

		for (size_t j = 0; j < i; j++)
			newer += entries[j].owner == entries[i].owner;
		if (newer >= ENDED_KEPT_EACH || entries[i].written.tv_sec < oldest)
			unlinkat(dirfd(folder), entries[i].name, 0);
	}
}

int ended_write(const char *state_dir, Corpoclaw__EndedRun *run)
{
	_cleanup_free_ char *folder = folder_of(state_dir);
	_cleanup_free_ char *path = xasprintf("%s/%u-%s", folder, run->owner_uid, run->sandbox);
	_cleanup_buffer_ struct buffer packed = {};
	int r;

	run->version = ENDED_VERSION;
	message_pack(&run->base, &packed);
	mkdir(folder, 0700);
	r = file_replace(AT_FDCWD, path, packed.data, packed.size, 0600, false);
	ended_prune(state_dir);
	return r;
}

static Corpoclaw__EndedRun *read_run(DIR *folder, const char *name)
{
	_cleanup_message_ Corpoclaw__EndedRun *run = NULL;
	_cleanup_buffer_ struct buffer packed = {};

	if (file_read(dirfd(folder), name, CHANNEL_MESSAGE_MAX, &packed) == 0)
		run = message_unpack(&corpoclaw__ended_run__descriptor, packed.data, packed.size);
	return run && run->version == ENDED_VERSION && run->ended ? TAKE_PTR(run) : NULL;
}

size_t ended_find(const char *state_dir, uid_t caller, const char *start, Corpoclaw__EndedRun **out)
{
	_cleanup_free_ char *path = folder_of(state_dir);
	_cleanup_closedir_ DIR *folder = opendir(path);
	_cleanup_free_ struct ended_entry *entries = NULL;
	size_t count = list_entries(folder, &entries), matches = 0;
	time_t oldest = time(NULL) - ENDED_KEPT_SECONDS;
	const char *name = NULL;

	for (size_t i = 0; i < count; i++) {
		if ((caller == 0 || caller == entries[i].owner) &&
		    entries[i].written.tv_sec >= oldest &&
		    text_starts_with(strchr(entries[i].name, '-') + 1, start)) {
			name = entries[i].name;
			matches++;
		}
	}
	if (matches != 1)
		return matches;
	*out = read_run(folder, name);
	return *out ? 1 : 0;
}
