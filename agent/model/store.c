/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/model/store.h"

#include <sys/file.h>

#include "agent/model/blob.h"
#include "agent/template/held_folder.h"
#include "agent/workspace/collections.h"
#include "agent/workspace/tree.h"
#include "base/alloc.h"
#include "base/fd.h"
#include "base/file.h"

int model_store_open(const char *state_dir, struct model_store *store, struct error *err)
{
	store->path = path_join(state_dir, MODEL_STORE);
	store->dir = open(store->path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (store->dir < 0 && errno != ENOENT)
		return error_errno(err, errno, "cannot open %s", store->path);
	return 0;
}

int model_store_open_locked(const char *state_dir, struct model_store *store, struct error *err)
{
	static const char *const folders[] = { "blobs", "checked", "names", "retired", "partial" };
	int r = file_make_dirs(AT_FDCWD, state_dir, 0711);

	store->path = path_join(state_dir, MODEL_STORE);
	store->dir = r < 0 ? error_errno(err, r, "cannot make %s", state_dir)
	                   : folder_lock(store->path, err);
	if (store->dir < 0)
		return store->dir;
	for (size_t i = 0; i < ARRAY_SIZE(folders); i++)
		if (mkdirat(store->dir, folders[i], 0700) < 0 && errno != EEXIST)
			return error_errno(err, errno, "cannot write to %s", store->path);
	return 0;
}

void model_store_close(struct model_store *store)
{
	closep(&store->dir);
	free(store->path);
}

int model_store_flush(const struct model_store *store, const char *folder)
{
	_cleanup_close_ int fd = openat(store->dir, folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

	return fd < 0 || fsync(fd) < 0 ? -errno : 0;
}

static char *record_path(const struct model_name *name)
{
	return xasprintf("names/%s", model_digest_of(name->key, strlen(name->key)).text);
}

int model_store_hold(const struct model_store *store, const struct model_name *name,
                     struct model_record *out, struct error *err)
{
	_cleanup_free_ char *path = record_path(name);

	while (store->dir >= 0) {
		_cleanup_close_ int fd = openat(store->dir, path, O_RDONLY | O_CLOEXEC), now = -1;
		int r;

		if (fd < 0 && errno == ENOENT)
			break;
		if (fd < 0 || TEMP_FAILURE_RETRY(flock(fd, LOCK_SH)) < 0)
			return error_errno(err, errno, "cannot read %s/%s", store->path, path);
		/* It may have been retired and swept before it was held. */
		now = openat(store->dir, path, O_PATH | O_CLOEXEC);
		if (now < 0 || !fd_is_same_file(fd, now))
			continue;
		r = model_record_read(TAKE_FD(fd), out);
		if (r < 0 || strcmp(out->name.key, name->key) != 0)
			return error_set(err, EBADMSG,
			                 "its record is damaged; `sudo corpoclaw model remove %s`, "
			                 "and pull or import it again",
			                 name->text);
		return 1;
	}
	return 0;
}

/* A file that file_replace() has not finished has a dot in its name. */
static int list_folder(const struct model_store *store, const char *folder, struct strings *paths)
{
	_cleanup_close_ int dir = store->dir < 0 ? -ENOENT : tree_open_folder(store->dir, folder);
	_cleanup_strings_ struct strings names = {};
	int r = dir < 0 ? dir : tree_list(dir, &names);

	for (size_t i = 0; i < names.count; i++)
		if (!strchr(names.items[i], '.'))
			strings_add(paths, path_join(folder, names.items[i]));
	return r == -ENOENT ? 0 : r;
}

static int add_record(const struct model_store *store, const char *path, struct model_records *out,
                      struct error *err)
{
	int fd = openat(store->dir, path, O_RDONLY | O_CLOEXEC);
	struct model_record record = MODEL_RECORD_INIT;

	if (fd < 0)
		return errno == ENOENT ? 0 : error_errno(err, errno, "cannot read %s", path);
	if (model_record_read(fd, &record) < 0) {
		model_record_free(&record);
		return error_set(err, EBADMSG, "%s/%s is damaged; delete it", store->path, path);
	}
	closep(&record.hold);
	*ARRAY_PUSH(out->items, out->count) = record;
	return 0;
}

static int compare_records(const void *a, const void *b)
{
	return strcmp(((const struct model_record *)a)->name.key,
	              ((const struct model_record *)b)->name.key);
}

int model_store_list(const struct model_store *store, struct model_records *out, struct error *err)
{
	_cleanup_strings_ struct strings paths = {};
	int r = list_folder(store, "names", &paths);

	if (r < 0)
		return error_errno(err, r, "cannot list %s", store->path);
	for (size_t i = 0; i < paths.count; i++)
		r = add_record(store, paths.items[i], out, err) ?: r;
	if (out->count)
		qsort(out->items, out->count, sizeof(*out->items), compare_records);
	return r;
}

static int keep_for_holders(const struct model_store *store, const char *path)
{
	_cleanup_free_ char *retired = xasprintf("retired/%08x%08x", arc4random(), arc4random());

	return linkat(store->dir, path, store->dir, retired, 0) < 0 && errno != ENOENT ? -errno : 0;
}

int model_store_publish(const struct model_store *store, const struct model_record *record,
                        struct error *err)
{
	_cleanup_free_ char *path = record_path(&record->name), *text = model_record_text(record);
	int r = model_store_flush(store, "blobs") ?: keep_for_holders(store, path);

	r = r ?: file_replace(store->dir, path, text, strlen(text), 0400, true);
	return r < 0 ? error_errno(err, r, "cannot write to %s", store->path) : 0;
}

int model_store_retire(const struct model_store *store, const struct model_name *name,
                       struct error *err)
{
	_cleanup_free_ char *path = record_path(name);
	int r = keep_for_holders(store, path);

	if (!r)
		r = unlinkat(store->dir, path, 0) < 0 ? -errno : model_store_flush(store, "names");
	return r < 0 ? error_errno(err, r, "cannot write to %s", store->path) : 0;
}

/* Deletes the retired records that nobody holds, and adds the others. */
static int add_held(const struct model_store *store, struct model_records *out, struct error *err)
{
	_cleanup_strings_ struct strings paths = {};
	int r = list_folder(store, "retired", &paths);

	if (r < 0)
		return error_errno(err, r, "cannot list %s", store->path);
	for (size_t i = 0; !r && i < paths.count; i++) {
		_cleanup_close_ int fd = openat(store->dir, paths.items[i], O_RDONLY | O_CLOEXEC);

		if (fd >= 0 && flock(fd, LOCK_EX | LOCK_NB) == 0)
			unlinkat(store->dir, paths.items[i], 0);
		else
			r = add_record(store, paths.items[i], out, err);
	}
	return r;
}

int model_store_sweep(const struct model_store *store, uint64_t *freed, struct error *err)
{
	_cleanup_records_ struct model_records kept = {};
	_cleanup_strings_ struct strings paths = {};
	int r = model_store_list(store, &kept, err);
	size_t named = kept.count;

	r = r ?: add_held(store, &kept, err);
	if (r < 0)
		return r;
	r = list_folder(store, "blobs", &paths);
	for (size_t i = 0; !r && i < paths.count; i++) {
		const char *digest = path_name(paths.items[i]);
		bool needed = false;

		for (size_t j = 0; !needed && j < kept.count; j++)
			needed = model_record_has_blob(&kept.items[j], digest);
		if (!needed)
			r = model_blob_delete(store, digest, freed);
	}
	return r < 0 ? error_errno(err, r, "cannot tidy %s", store->path)
	             : (int)(kept.count - named);
}

static int count_bytes(void *total, const struct tree_entry *entry)
{
	if (!entry->error && S_ISREG(entry->status.st_mode))
		*(uint64_t *)total += entry->status.st_size;
	return 0;
}

int model_store_drop_partial(const struct model_store *store, uint64_t *freed, struct error *err)
{
	_cleanup_close_ int dir = tree_open_folder(store->dir, "partial");
	int r = dir < 0 ? dir : tree_walk(dir, count_bytes, freed);

	r = r ?: file_remove_tree(store->dir, "partial");
	return r < 0 ? error_errno(err, r, "cannot tidy %s", store->path) : 0;
}
