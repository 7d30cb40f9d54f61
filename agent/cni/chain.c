/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/cni/chain.h"

#include <string.h>
#include <sys/stat.h>

#include "agent/cni/json_text.h"
#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/strings.h"
#include "base/text.h"

#define LIST ".conflist"
/* Added to a lone plugin's name, which thus keeps its place in the order. */
#define WRAPPED ".corpoclaw" LIST

/* Their paths, in the runtime's order. A folder that is not there is empty. */
static int list_files(const char *dir, struct strings *out, struct error *err)
{
	_cleanup_closedir_ DIR *listing = opendir(dir);
	const struct dirent *entry;

	if (!listing)
		return errno == ENOENT ? 0 : error_errno(err, errno, "cannot read %s", dir);
	while ((entry = readdir(listing)))
		if (entry->d_type != DT_DIR)
			strings_add(out, xasprintf("%s/%s", dir, entry->d_name));
	if (out->count)
		qsort((void *)out->items, out->count, sizeof(*out->items), strings_compare);
	return 0;
}

static int read_active(const char *dir, char **path, struct buffer *text, struct error *err)
{
	_cleanup_(strings_free) struct strings files = {};
	int r = list_files(dir, &files, err);

	for (size_t i = 0; i < files.count; i++) {
		const char *file = files.items[i];

		if (text_ends_with(file, LIST) || text_ends_with(file, ".conf") ||
		    text_ends_with(file, ".json")) {
			*path = xstrdup(file);
			r = edits_read(file, text, err);
			return r == -ENOENT ? -EAGAIN : r;
		}
	}
	return r < 0 ? r
	             : error_set(err, ENOENT,
	                         "%s has no CNI configuration yet; install the cluster's network "
	                         "first",
	                         dir);
}

/* From CNI 1.1 on, the files in a folder named after the network follow the chain's own plugins. */
static int check_followers(const char *dir, const struct buffer *text, struct error *err)
{
	json_auto_t *root = json_text_parse("", text, NULL);
	const char *name = json_text_string(root, "name");
	_cleanup_free_ char *folder = xasprintf("%s/%s", dir, name ?: "");
	_cleanup_(strings_free) struct strings files = {};

	if (cni_is_id(name) && !json_is_true(json_object_get(root, "loadOnlyInlinedPlugins")))
		list_files(folder, &files, NULL);
	for (size_t i = 0; i < files.count; i++)
		if (text_ends_with(files.items[i], ".conf"))
			return error_set(err, EEXIST,
			                 "%s runs after " CNI_TYPE
			                 "; move it into the chain's file",
			                 files.items[i]);
	return 0;
}

int cni_chain_check(const char *dir, struct error *err)
{
	_cleanup_buffer_ struct buffer text = {};
	_cleanup_free_ char *path = NULL;
	int r = read_active(dir, &path, &text, err);

	if (r < 0)
		return r;
	if (!text_ends_with(path, LIST))
		return error_set(err, ESRCH, CNI_TYPE " is not in %s", path);
	return chain_text_check(path, &text, err) ?: check_followers(dir, &text, err);
}

/* The chain sorts after the lone file, so that the removal is the one moment of change. */
static int wrap(struct edits *edits, const char *path, struct buffer *text, const char *entry,
                struct error *err)
{
	_cleanup_free_ char *list = xasprintf("%s" WRAPPED, path);
	_cleanup_buffer_ struct buffer earlier = {};
	int r = chain_text_wrap(path, text, err) ?: chain_text_add(path, text, entry, err);
	struct stat like;

	edits_read(list, &earlier, NULL);
	if (!r)
		r = edits_write(edits, list, &earlier, text, "chain the lone plugin and " CNI_TYPE,
		                err);
	if (r > 0 && !edits->dry_run && stat(path, &like) == 0)
		chmod(list, like.st_mode & 0777);
	return r < 0 ? r : edits_remove(edits, path, err);
}

int cni_chain_install(struct edits *edits, const char *dir, const char *entry, struct error *err)
{
	_cleanup_buffer_ struct buffer old = {}, text = {};
	_cleanup_free_ char *path = NULL;
	int r = read_active(dir, &path, &old, err);

	if (r < 0)
		return r;
	buffer_append(&text, old.data ?: "", old.size);
	if (!text_ends_with(path, LIST))
		return wrap(edits, path, &text, entry, err);
	r = chain_text_add(path, &text, entry, err);
	if (!r)
		r = edits_write(edits, path, &old, &text, "make " CNI_TYPE " the last plugin", err);
	return r < 0 ? r : check_followers(dir, &text, err) ?: r;
}

static int unwrap(struct edits *edits, const char *list, const struct buffer *text,
                  struct error *err)
{
	_cleanup_free_ char *path = xstrndup(list, strlen(list) - strlen(WRAPPED));
	struct stat like;
	int r = 0;

	if (access(path, F_OK) < 0) /* else its owner has written a newer one */
		r = edits_write(edits, path, &(struct buffer){}, text, "put the lone plugin back",
		                err);
	if (r > 0 && !edits->dry_run && stat(list, &like) == 0)
		chmod(path, like.st_mode & 0777);
	return r < 0 ? r : edits_remove(edits, list, err);
}

static int leave(struct edits *edits, const char *path, struct error *err)
{
	_cleanup_buffer_ struct buffer old = {}, text = {};
	int r = edits_read(path, &old, err);

	if (r < 0 || !old.size || !strstr(old.data, CNI_TYPE))
		return r == -EACCES ? r : 0;
	buffer_append(&text, old.data, old.size);
	r = chain_text_remove(path, &text, err);
	if (r < 0)
		return r;
	if (text_ends_with(path, WRAPPED) && chain_text_unwrap(&text))
		return unwrap(edits, path, &text, err);
	return edits_write(edits, path, &old, &text, "take " CNI_TYPE " out", err);
}

int cni_chain_uninstall(struct edits *edits, const char *dir, struct error *err)
{
	_cleanup_(strings_free) struct strings files = {};
	int r = list_files(dir, &files, err);

	/* Also one that Cilium has set aside under another ending, and may put back. */
	for (size_t i = 0; r >= 0 && i < files.count; i++)
		if (strstr(strrchr(files.items[i], '/'), LIST))
			r = leave(edits, files.items[i], err);
	return MIN(r, 0);
}
