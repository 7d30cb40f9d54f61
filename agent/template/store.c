/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/template/store.h"

#include <limits.h>

#include "agent/image/protocol.h"
#include "agent/template/layout.h"
#include "agent/template/template.h"
#include "agent/workspace/tree.h"
#include "base/alloc.h"
#include "base/file.h"
#include "plugins/plugin.h"

#define NAME_BYTES "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-"
#define NEXT_LINK ".next"

int file_seal(int dir, const char *name, struct error *err)
{
	_cleanup_close_ int fd = openat(dir, name, O_RDONLY | O_NOFOLLOW | O_CLOEXEC);

	if (fd < 0 || fchown(fd, 0, CORPOCLAW_VMM_GROUP) < 0 || fchmod(fd, FILE_MODE) < 0 ||
	    fsync(fd) < 0)
		return error_errno(err, errno, "cannot store %s", name);
	return 0;
}

bool store_is_name(const char *text, size_t most)
{
	size_t length = strspn(text, NAME_BYTES);

	return length && length <= most && !text[length] && !strchr(".-", *text);
}

int store_check_name(const char *name, struct error *err)
{
	if (store_is_name(name, TEMPLATE_NAME_MAX))
		return 0;
	return error_set(err, EINVAL,
	                 "'%s' is no template's name: that is up to %d letters, digits, '_', '.' "
	                 "and '-', and starts with neither of the last two",
	                 name, TEMPLATE_NAME_MAX);
}

int store_list(const char *state_dir, struct strings *names, struct error *err)
{
	_cleanup_free_ char *path = path_join(state_dir, TEMPLATES_FOLDER);
	_cleanup_close_ int dir = folder_open(AT_FDCWD, path);
	_cleanup_strings_ struct strings all = {};
	int r = dir < 0 ? -errno : tree_list(dir, &all);

	if (r < 0 && r != -ENOENT)
		return error_errno(err, r, "cannot read %s", path);
	for (size_t i = 0; i < all.count; i++)
		if (store_is_name(all.items[i], TEMPLATE_NAME_MAX))
			strings_add(names, xstrdup(all.items[i]));
	strings_sort_unique(names);
	return 0;
}

static char *link_path(const char *state_dir, const char *name, bool draft)
{
	return xasprintf("%s/" TEMPLATES_FOLDER "/%s%s", state_dir, draft ? DRAFT_PREFIX : "",
	                 name);
}

static int refuse_unknown(const char *name, struct error *err)
{
	return error_set(err, ENOENT,
	                 "there is no template '%s'; see `corpoclaw template list`, or make it "
	                 "with `corpoclaw template build %s`",
	                 name, name);
}

int store_hold(const char *state_dir, const char *name, bool draft, struct held_folder *out,
               struct error *err)
{
	_cleanup_free_ char *path = link_path(state_dir, name, draft);
	int r = store_check_name(name, err);

	if (r < 0)
		return r;
	r = folder_hold(path, out);
	if (r == -ENOENT && draft)
		return error_set(err, r, "no template '%s' is being built", name);
	if (r == -ENOENT)
		return refuse_unknown(name, err);
	return r < 0 ? error_errno(err, r, "cannot open %s", path) : 0;
}

char *template_peek_digest(const char *state_dir, const char *name)
{
	_cleanup_free_ char *path = link_path(state_dir, name, false);
	_cleanup_free_ char *target =
		store_is_name(name, TEMPLATE_NAME_MAX) ? tree_read_link(AT_FDCWD, path) : NULL;

	return target ? xasprintf(DIGEST_PREFIX "%s", path_name(target)) : NULL;
}

static int lock_store(const char *state_dir, struct error *err)
{
	_cleanup_free_ char *path = path_join(state_dir, TEMPLATES_FOLDER);

	file_make_dirs(AT_FDCWD, state_dir, 0711); /* as the agent would: its socket is for all */
	return folder_lock(path, err);
}

static void sweep_locked(int top)
{
	_cleanup_strings_ struct strings links = {}, named = {};
	_cleanup_close_ int store = folder_open(top, FOLDER_STORE);

	if (store < 0 || tree_list(top, &links) < 0)
		return;
	for (size_t i = 0; i < links.count; i++) {
		const char *link = links.items[i];
		_cleanup_free_ char *target = *link == '.' ? NULL : tree_read_link(top, link);

		if (target)
			strings_add(&named, xstrdup(path_name(target)));
	}
	folder_sweep(store, strings_list(&named));
	for (size_t i = 0; i < links.count; i++)
		if (text_starts_with(links.items[i], DRAFT_PREFIX) &&
		    faccessat(top, links.items[i], F_OK, 0) < 0)
			unlinkat(top, links.items[i], 0);
}

void store_sweep(const char *state_dir)
{
	_cleanup_close_ int top = lock_store(state_dir, NULL);

	if (top >= 0)
		sweep_locked(top);
}

int store_begin_draft(const char *state_dir, const char *name, struct held_folder *out,
                      struct error *err)
{
	_cleanup_free_ char *link = link_path(state_dir, name, true);
	_cleanup_free_ char *folder =
		xasprintf(FOLDER_STORE "/draft-%08x%08x", arc4random(), arc4random());
	int r = store_check_name(name, err);
	_cleanup_close_ int top = r < 0 ? r : lock_store(state_dir, err);

	if (top < 0)
		return top;
	sweep_locked(top);
	if (fchmod(top, 0700) < 0 || symlink(folder, link) < 0)
		r = -errno;
	if (r == -EEXIST)
		return error_set(err, EBUSY, "the template '%s' is being built already", name);
	r = r ?: file_make_dirs(top, folder, 0700) ?: folder_hold(link, out);
	return r < 0 ? error_errno(err, r, "cannot make %s", link) : 0;
}

int store_publish(const char *state_dir, const char *name, struct held_folder *draft,
                  const char *hex, struct error *err)
{
	_cleanup_free_ char *folder = path_join(FOLDER_STORE, hex);
	_cleanup_close_ int top = lock_store(state_dir, err), store = -1;

	if (top < 0)
		return top;
	store = folder_open(top, FOLDER_STORE);
	unlinkat(top, NEXT_LINK, 0);
	if (store < 0 || fsync(draft->fd) < 0 || renameat(top, draft->path, top, folder) < 0 ||
	    fsync(store) < 0 || symlinkat(folder, top, NEXT_LINK) < 0 ||
	    renameat(top, NEXT_LINK, top, name) < 0 || fsync(top) < 0)
		return error_errno(err, errno, "cannot store the template '%s'", name);
	return 0;
}

int store_remove(const char *state_dir, const char *name, struct error *err)
{
	int r = store_check_name(name, err);
	_cleanup_close_ int top = r < 0 ? r : lock_store(state_dir, err);

	if (top < 0)
		return top;
	if (unlinkat(top, name, 0) < 0 || fsync(top) < 0)
		return errno == ENOENT ? refuse_unknown(name, err)
		                       : error_errno(err, errno, "cannot remove '%s'", name);
	sweep_locked(top);
	return 0;
}
