/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/cni/state.h"

#include <fcntl.h>
#include <libgen.h>
#include <string.h>

#include "agent/cni/call.h"
#include "agent/cni/json_text.h"
#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/file.h"

#define MARKS "pods"
#define MARK_MAX 4096
#define GOOD_CONFIG "last-good.yaml"
#define CONFIG_MAX (1u << 20)

int cni_state_write(const char *state_dir, const char *name, const char *text, size_t size)
{
	_cleanup_free_ char *path = xasprintf("%s/" CNI_STATE "/%s", state_dir, name);
	_cleanup_free_ char *copy = xstrdup(path);

	return file_make_dirs(AT_FDCWD, state_dir, 0711) ?:
	       file_make_dirs(AT_FDCWD, dirname(copy), 0700) ?:
	       file_replace(AT_FDCWD, path, text, size, 0600, false);
}

static char *mark_path(const char *state_dir, const char *id)
{
	return xasprintf("%s/" CNI_STATE "/" MARKS "/%s", state_dir, id);
}

static json_t *load(const char *state_dir, const char *id)
{
	_cleanup_free_ char *path = mark_path(state_dir, id);
	_cleanup_buffer_ struct buffer text = {};

	return file_read(AT_FDCWD, path, MARK_MAX, &text) < 0 ? NULL
	                                                      : json_text_parse(path, &text, NULL);
}

static enum mark kind_of(const json_t *mark)
{
	const json_t *governed = json_object_get(mark, "governed");

	if (!json_is_boolean(governed))
		return MARK_NONE;
	return json_is_true(governed) ? MARK_GOVERNED : MARK_FREE;
}

static bool has_other(const json_t *mark, const char *key, const char *value)
{
	return strcmp(json_text_string(mark, key) ?: value, value) != 0;
}

int mark_write(const char *state_dir, const char *id, enum mark mark, const char *network,
               const char *interface)
{
	json_auto_t *value =
		json_pack("{s:i, s:b, s:s, s:s}", "version", 1, "governed", mark == MARK_GOVERNED,
	                  "network", network, "interface", interface);
	_cleanup_free_ char *text = json_dumps(value, 0), *name = xasprintf(MARKS "/%s", id);

	if (mark_read(state_dir, id) >= mark) /* a second network takes nothing back */
		return 0;
	return text ? cni_state_write(state_dir, name, text, strlen(text)) : -EILSEQ;
}

enum mark mark_read(const char *state_dir, const char *id)
{
	json_auto_t *mark = load(state_dir, id);

	return kind_of(mark);
}

enum mark mark_remove(const char *state_dir, const char *id, const char *interface)
{
	_cleanup_free_ char *path = mark_path(state_dir, id);
	json_auto_t *mark = load(state_dir, id);

	if (has_other(mark, "interface", interface))
		return MARK_NONE;
	unlink(path);
	return kind_of(mark);
}

void marks_collect(const char *state_dir, const char *network, const struct strings *valid_ids)
{
	_cleanup_free_ char *folder = mark_path(state_dir, "");
	_cleanup_closedir_ DIR *listing = opendir(folder);
	const struct dirent *entry;

	while (listing && (entry = readdir(listing))) {
		bool stays = !cni_is_id(entry->d_name) || strings_have(valid_ids, entry->d_name);
		json_auto_t *mark = stays ? NULL : load(state_dir, entry->d_name);

		if (!stays && !has_other(mark, "network", network))
			unlinkat(dirfd(listing), entry->d_name, 0);
	}
}

/* The parser may take the text. */
static int parse_copy(const char *path, const struct buffer *text, struct config *out,
                      struct error *err)
{
	_cleanup_buffer_ struct buffer copy = {};

	buffer_append(&copy, text->data ?: "", text->size);
	return config_parse(path, &copy, out, err);
}

int cni_config_load(const char *given, const char *state_dir, struct config *out, struct error *err)
{
	const char *chosen = given ?: getenv("CORPOCLAW_CONFIG");
	const char *path = chosen && *chosen ? chosen : CONFIG_DEFAULT_PATH;
	_cleanup_free_ char *kept_path = xasprintf("%s/" CNI_STATE "/" GOOD_CONFIG, state_dir);
	_cleanup_buffer_ struct buffer text = {}, kept = {};
	bool has_kept = file_read(AT_FDCWD, kept_path, CONFIG_MAX, &kept) == 0 && kept.size;
	int r = file_read(AT_FDCWD, path, CONFIG_MAX, &text);

	if (r == -ENOENT && path != chosen && !has_kept)
		r = 0;
	if (r < 0)
		error_format(err, -r, "cannot read %s", path);
	else if (!text.size && has_kept) /* as in the middle of a careless rewrite */
		r = error_set(err, ENODATA, "%s is empty", path);
	else
		r = parse_copy(path, &text, out, err);
	if (!r && text.size &&
	    (kept.size != text.size || memcmp(kept.data, text.data, text.size) != 0))
		cni_state_write(state_dir, GOOD_CONFIG, text.data, text.size);
	if (!r || !has_kept)
		return r;
	config_free(out);
	return parse_copy(path, &kept, out, NULL) < 0 ? r : 1;
}
