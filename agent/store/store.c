/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/store/store.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "agent/store/index.h"
#include "base/alloc.h"
#include "base/file.h"
#include "base/listing.h"

static bool is_draft(const char *name)
{
	const char *suffix = strrchr(name, '.');

	return suffix && !strcmp(suffix, ".new");
}

/*
 * A draft may hold what has since been erased. One of the newest segment or a later one may be the
 * agent's, at work.
 */
static void sweep(const struct store *store, int dir)
{
	_cleanup_closedir_ DIR *listing = listing_of(dir);
	const struct segment_list *list = &store->segments;
	const struct dirent *entry;

	while (listing && list->count && (entry = readdir(listing))) {
		uint64_t first = strtoull(entry->d_name, NULL, 10);
		bool closed = first && first < list->firsts[list->count - 1];

		if (dir == store->log_dir
		            ? closed && is_draft(entry->d_name)
		            : !closed || is_draft(entry->d_name) || first < list->firsts[0])
			unlinkat(dir, entry->d_name, 0);
	}
}

int store_open(struct store *store, const char *state_dir, enum store_use use, struct error *err)
{
	_cleanup_free_ char *log = xasprintf("%s/" LOG_FOLDER, state_dir);
	_cleanup_free_ char *index = xasprintf("%s/" INDEX_FOLDER, state_dir);
	int lock = use == STORE_CHANGE ? LOCK_EX : LOCK_EX | LOCK_NB;
	bool to_change = use != STORE_READ;
	int r;

	store->log_dir = open(log, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (store->log_dir < 0 || (to_change && flock(store->log_dir, lock) < 0))
		return error_errno(err, errno, "cannot open %s", log);
	r = segment_list_read(store->log_dir, &store->segments);
	if (r < 0)
		return error_errno(err, r, "cannot read %s", log);
	/* On a full disk there may be no index, and segments must still expire. */
	if (to_change)
		mkdir(index, 0700);
	store->index_dir = open(index, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
	if (to_change) {
		sweep(store, store->log_dir);
		sweep(store, store->index_dir);
	}
	return 0;
}

void store_close(struct store *store)
{
	closep(&store->log_dir);
	closep(&store->index_dir);
	segment_list_free(&store->segments);
}

static int tidy_segment(const struct store *store, uint64_t first, bool compress, struct error *err)
{
	_cleanup_buffer_ struct buffer index = {};
	struct index_summary summary;
	int r;

	if (index_read_summary(store->log_dir, store->index_dir, first, &summary) == 0 &&
	    (summary.is_packed || !compress))
		return 0;
	r = segment_rewrite(store->log_dir, first, compress, &(struct spans){}, err)
	            ?: index_build(store->log_dir, first, &index, err);
	if (r < 0)
		return r;
	r = file_replace(store->index_dir, index_name(first).text, index.data, index.size, 0600,
	                 true);
	return r < 0 ? error_errno(err, r, "cannot write its index") : 0;
}

static int name_segment(int r, uint64_t first, struct error *err)
{
	return error_wrap(err, r, LOG_FOLDER "/%s", segment_name(first).text);
}

/* The newest first, as those are asked for most. */
int store_tidy(struct store *store, bool compress, struct error *err)
{
	int result = 0;

	for (size_t i = store->segments.count; i > 1; i--) {
		uint64_t first = store->segments.firsts[i - 2];
		int r = tidy_segment(store, first, compress, err);

		if (r < 0)
			result = name_segment(r, first, err);
		if (r == -ENOSPC || r == -EDQUOT)
			break;
	}
	return result;
}

int store_expire(struct store *store, uint64_t keep_from, struct error *err)
{
	const struct segment_list *list = &store->segments;

	for (size_t i = 0; i + 1 < list->count && list->firsts[i + 1] <= keep_from; i++) {
		/* A sync for each, so that no power cut leaves a hole. */
		if (unlinkat(store->log_dir, segment_name(list->firsts[i]).text, 0) < 0 ||
		    fsync(store->log_dir) < 0)
			return name_segment(error_errno(err, errno, "cannot remove it"),
			                    list->firsts[i], err);
		unlinkat(store->index_dir, index_name(list->firsts[i]).text, 0);
	}
	return 0;
}

int store_erase(struct store *store, const struct spans *records, struct error *err)
{
	const struct segment_list *list = &store->segments;
	struct spans left = *records;
	int result = 0;

	for (size_t i = 0; i + 1 < list->count; i++) {
		int r;

		for (; left.count && left.items->last < list->firsts[i]; left.count--)
			left.items++;
		if (!left.count || left.items->first >= list->firsts[i + 1])
			continue;
		r = segment_rewrite(store->log_dir, list->firsts[i], false, &left, err);
		if (r < 0)
			result = name_segment(r, list->firsts[i], err);
	}
	return result;
}
