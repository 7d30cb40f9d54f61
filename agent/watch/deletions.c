/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/watch/deletions.h"

#include <errno.h>
#include <sys/inotify.h>

#include "agent/detect/signs.h"
#include "agent/workspace/tree.h"
#include "base/alloc.h"

struct listing {
	struct deletions *deletions;
	char *folder; /* the one whose entries are coming */
	int watch;
};

static int watch_folder(struct deletions *deletions, int fd)
{
	_cleanup_free_ char *link = xasprintf("/proc/self/fd/%d", fd);

	if (deletions->folder_count++ >= DELETIONS_FOLDERS_MAX)
		return -1;
	return inotify_add_watch(deletions->fd, link,
	                         IN_DELETE | IN_MOVE | IN_CLOSE_WRITE | IN_ONLYDIR);
}

static int64_t original_at(const struct deletions *deletions, int watch, const char *name)
{
	_cleanup_free_ char *key = xasprintf("%d/%s", watch, name);

	return string_map_get(&deletions->places, key, strlen(key));
}

/* Sets what is at a name, and returns what was. */
static int64_t exchange(struct deletions *deletions, int watch, const char *name, int64_t original)
{
	_cleanup_free_ char *key = xasprintf("%d/%s", watch, name);
	int64_t earlier = string_map_get(&deletions->places, key, strlen(key));

	if (earlier != original)
		string_map_set(&deletions->places, key, original);
	return earlier;
}

/* git removes its own files by the thousand when it packs them. */
static int list_entry(void *context, const struct tree_entry *entry)
{
	struct listing *listing = context;
	struct deletions *deletions = listing->deletions;
	_cleanup_free_ char *folder = path_parent(entry->path);

	if (entry->error || !strcmp(entry->name, ".git") ||
	    sign_is_disposable(entry->name, S_ISDIR(entry->status.st_mode)))
		return TREE_SKIP;
	if (!listing->folder || strcmp(listing->folder, folder) != 0) {
		free(listing->folder);
		listing->folder = TAKE_PTR(folder);
		listing->watch = watch_folder(deletions, entry->dir);
	}
	if (listing->watch < 0 || deletions->originals.count == DELETIONS_FILES_MAX)
		return -E2BIG;
	if (!S_ISDIR(entry->status.st_mode)) {
		size_t known = deletions->originals.count;

		*ARRAY_PUSH(deletions->had_content, known) = entry->status.st_size;
		strings_add(&deletions->originals, xstrdup(entry->path));
		exchange(deletions, listing->watch, entry->name,
		         (int64_t)deletions->originals.count);
	}
	return 0;
}

int deletions_open(struct deletions *deletions, int root)
{
	struct listing listing = { deletions, NULL, -1 };

	deletions->root = root;
	deletions->fd = inotify_init1(IN_CLOEXEC | IN_NONBLOCK);
	if (deletions->fd < 0)
		return -errno;
	deletions->overflowed = tree_walk(root, list_entry, &listing) < 0;
	free(listing.folder);
	return 0;
}

static void count(struct deletions *deletions, size_t index)
{
	_cleanup_free_ char *path = TAKE_PTR(deletions->originals.items[index]);

	if (!path)
		return;
	deletions->count++;
	if (deletions->samples.count < DELETIONS_SAMPLES_MAX)
		strings_add(&deletions->samples, TAKE_PTR(path));
}

static void count_if_lost(struct deletions *deletions, size_t index, bool if_missing)
{
	const char *path = deletions->originals.items[index];
	struct stat status;

	if (!path)
		return;
	if (tree_stat(deletions->root, path, &status) < 0
	            ? if_missing
	            : deletions->had_content[index] && !status.st_size)
		count(deletions, index);
}

static void take_event(struct deletions *deletions, const struct inotify_event *event)
{
	int64_t original;

	if (event->mask & IN_Q_OVERFLOW) {
		/* A file that was renamed then passes for deleted. */
		for (size_t i = 0; i < deletions->originals.count; i++)
			count_if_lost(deletions, i, true);
	} else if (event->mask & IN_CLOSE_WRITE) {
		/* Not at the truncation, with which every rewrite begins. */
		if ((original = original_at(deletions, event->wd, event->name)))
			count_if_lost(deletions, original - 1, false);
	} else if (event->mask & IN_MOVED_FROM) {
		deletions->move_cookie = event->cookie;
		deletions->moved = exchange(deletions, event->wd, event->name, 0);
	} else if (event->mask & IN_MOVED_TO) {
		/* A new file that takes an original's place, as an editor's does, stands for it. */
		if (event->cookie == deletions->move_cookie && deletions->moved)
			exchange(deletions, event->wd, event->name, deletions->moved);
	} else if ((event->mask & IN_DELETE) &&
	           (original = exchange(deletions, event->wd, event->name, 0))) {
		count(deletions, original - 1);
	}
}

bool deletions_read(struct deletions *deletions)
{
	_Alignas(struct inotify_event) char events[32768];
	ssize_t size = deletions->fd < 0 ? 0 : read(deletions->fd, events, sizeof(events));

	for (ssize_t at = 0; at < size;) {
		const struct inotify_event *event = (const void *)(events + at);

		take_event(deletions, event);
		at += (ssize_t)(sizeof(*event) + event->len);
	}
	return size > 0;
}

void deletions_clear(struct deletions *deletions)
{
	deletions->count = 0;
	strings_free(&deletions->samples);
}

void deletions_close(struct deletions *deletions)
{
	closep(&deletions->fd);
	closep(&deletions->root);
	strings_free(&deletions->originals);
	strings_free(&deletions->samples);
	string_map_free(&deletions->places);
	free(TAKE_PTR(deletions->had_content));
}
