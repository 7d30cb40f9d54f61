/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/workspace/inventory.h"

#include <ctype.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/json_text.h"

#define ID_MAX 64

char *text_unescaped(const char *text)
{
	_cleanup_buffer_ struct buffer out = {};

	while (text && *text) {
		char byte = *text++;

		if (byte == '\\' && text[0] == 'x' && isxdigit((uint8_t)text[1]) &&
		    isxdigit((uint8_t)text[2])) {
			byte = (char)strtoul((char[]){ text[1], text[2], '\0' }, NULL, 16);
			text += 3;
		} else if (byte == '\\' && *text++ != '\\') {
			return NULL;
		}
		if (!byte)
			return NULL;
		buffer_append(&out, &byte, 1);
	}
	return text ? buffer_take(&out) : NULL;
}

static json_t *list_to_json(const struct strings *list)
{
	json_t *array = json_array();

	for (size_t i = 0; i < list->count; i++)
		json_array_append_new(array, json_escaped(list->items[i]));
	return array;
}

static json_t *version_to_json(const struct version *version)
{
	return json_pack("{s:i, s:I, s:o*}", "mode", (int)version->mode, "size",
	                 (json_int_t)version->size, "target", json_escaped(version->target));
}

static void append_line(struct buffer *out, json_t *value)
{
	_cleanup_free_ char *line = json_dumps(value, JSON_COMPACT);

	if (!line)
		abort();
	buffer_printf(out, "%s\n", line);
	json_decref(value);
}

void inventory_format(const struct inventory *inventory, const struct changes *changes,
                      struct buffer *out)
{
	append_line(out,
	            json_pack("{s:i, s:s, s:o, s:s, s:I, s:I, s:I, s:b, s:o, s:o, s:I}", "version",
	                      INVENTORY_VERSION, "id", inventory->id, "workspace",
	                      json_escaped(inventory->workspace), "reason", inventory->reason ?: "",
	                      "time_ns", (json_int_t)inventory->time_ns, "uid",
	                      (json_int_t)inventory->uid, "gid", (json_int_t)inventory->gid, "live",
	                      inventory->live, "policies", list_to_json(&inventory->policies),
	                      "protected", list_to_json(&inventory->protected), "changes",
	                      (json_int_t)(changes ? changes_tally(changes).open : 0)));
	for (size_t i = 0; changes && i < changes->count; i++) {
		const struct change *change = &changes->items[i];

		if (!change_is_open(change))
			continue;
		append_line(out,
		            json_pack("{s:o, s:i, s:o, s:o, s:[I,i], s:I, s:s*, s:b, s:i}", "path",
		                      json_escaped(change->path), "number", (int)change->number,
		                      "old", version_to_json(&change->old), "new",
		                      version_to_json(&change->new), "mtime",
		                      (json_int_t)change->mtime.tv_sec, (int)change->mtime.tv_nsec,
		                      "link_group", (json_int_t)change->link_group, "hold",
		                      hold_name(change->hold), "conflict",
		                      change->state == CHANGE_CONFLICT, "errno", -change->error));
	}
}

static bool list_from_json(const json_t *array, struct strings *out)
{
	for (size_t i = 0; i < json_array_size(array); i++) {
		char *path = text_unescaped(json_string_value(json_array_get(array, i)));

		if (!path)
			return false;
		strings_add(out, path);
	}
	return json_is_array(array);
}

static bool id_is_plain(const char *id)
{
	for (const char *c = id; *c; c++)
		if (!isalnum((uint8_t)*c) && *c != '-' && *c != '_')
			return false;
	return *id && strlen(id) <= ID_MAX;
}

static int parse_header(json_t *line, struct inventory *out, json_int_t *count, struct error *err)
{
	json_int_t version = json_integer_value(json_object_get(line, "version")), time, uid, gid;
	const char *id, *workspace, *reason;
	json_t *policies, *protected;
	json_error_t problem;
	int live;

	if (version != INVENTORY_VERSION)
		return error_set(err, EPROTO, "format version %lld, and this program reads only %d",
		                 version, INVENTORY_VERSION);
	if (json_unpack_ex(line, &problem, 0, "{s:s, s:s, s:s, s:I, s:I, s:I, s:b, s:o, s:o, s:I}",
	                   "id", &id, "workspace", &workspace, "reason", &reason, "time_ns", &time,
	                   "uid", &uid, "gid", &gid, "live", &live, "policies", &policies,
	                   "protected", &protected, "changes", count) < 0)
		return error_set(err, EBADMSG, "%s", problem.text);
	*out = (struct inventory){
		.id = xstrdup(id),
		.workspace = text_unescaped(workspace),
		.reason = xstrdup(reason),
		.time_ns = time,
		.uid = uid,
		.gid = gid,
		.live = live,
	};
	if (!id_is_plain(id) || (*reason && !id_is_plain(reason)) || !out->workspace ||
	    *out->workspace != '/' || !path_is_plain(out->workspace + 1) ||
	    !list_from_json(policies, &out->policies) ||
	    !list_from_json(protected, &out->protected))
		return error_set(err, EBADMSG, "a bad id, reason or path");
	return 0;
}

static bool version_from_json(json_t *value, struct version *out)
{
	const char *target = NULL;
	json_int_t size;
	int mode;

	if (json_unpack(value, "{s:i, s:I, s?s}", "mode", &mode, "size", &size, "target", &target) <
	    0)
		return false;
	*out = (struct version){ .mode = mode, .size = size, .target = text_unescaped(target) };
	return size >= 0 && !(mode & ~(S_IFMT | ACCESSPERMS | S_ISVTX)) &&
	       S_ISLNK(mode) == (out->target != NULL) &&
	       (!mode || S_ISREG(mode) || S_ISDIR(mode) || S_ISLNK(mode));
}

static int parse_change(json_t *line, struct changes *changes, struct error *err)
{
	struct change *change = ARRAY_PUSH(changes->items, changes->count);
	int number, nanoseconds, conflict, error;
	json_int_t seconds, link_group;
	const char *path, *hold = NULL;
	json_error_t problem;
	json_t *old, *new;

	if (json_unpack_ex(line, &problem, 0, "{s:s, s:i, s:o, s:o, s:[I,i], s:I, s?s, s:b, s:i}",
	                   "path", &path, "number", &number, "old", &old, "new", &new, "mtime",
	                   &seconds, &nanoseconds, "link_group", &link_group, "hold", &hold,
	                   "conflict", &conflict, "errno", &error) < 0)
		return error_set(err, EBADMSG, "%s", problem.text);
	change->path = text_unescaped(path);
	change->number = number;
	change->mtime = (struct timespec){ .tv_sec = seconds, .tv_nsec = nanoseconds };
	change->link_group = link_group;
	if (conflict) {
		change->state = CHANGE_CONFLICT;
	} else if (error > 0) {
		change->state = CHANGE_FAILED;
		change->error = -error;
	}
	for (enum hold known = HOLD_NONE + 1; hold && known < HOLD_COUNT; known++)
		if (!strcmp(hold, hold_name(known)))
			change->hold = known;

	if (!path_is_plain(change->path))
		return error_set(err, EBADMSG, "a path that does not stay inside the workspace");
	if (changes->count > 1 && strcmp(change[-1].path, change->path) >= 0)
		return error_set(err, EBADMSG, "paths out of order");
	if (!version_from_json(old, &change->old) || !version_from_json(new, &change->new) ||
	    (!change->old.mode && !change->new.mode) || (hold && !change->hold))
		return error_set(err, EBADMSG, "a bad mode, size, link target or hold");
	return 0;
}

static int read_line(FILE *input, json_t **out, struct error *err)
{
	json_error_t problem;

	*out = json_loadf(input, JSON_DISABLE_EOF_CHECK | JSON_REJECT_DUPLICATES, &problem);
	return *out ? 0 : error_set(err, EBADMSG, "%s", problem.text);
}

int inventory_parse(FILE *input, struct inventory *inventory, struct changes *changes,
                    struct error *err)
{
	json_int_t count = 0;

	for (json_int_t at = 0; at <= (changes ? count : 0); at++) {
		json_auto_t *line = NULL;
		int r = read_line(input, &line, err);

		if (r == 0)
			r = at ? parse_change(line, changes, err)
			       : parse_header(line, inventory, &count, err);
		if (r == 0 && (count < 0 || count > CHANGES_MAX))
			r = error_set(err, E2BIG, "more than %d changes", CHANGES_MAX);
		if (r < 0)
			return error_wrap(err, r, INVENTORY_FILE ":%lld", at + 1);
	}
	return 0;
}

int inventory_read(int dir, struct inventory *inventory, struct changes *changes, struct error *err)
{
	struct stat status;
	int fd = tree_open_file(dir, INVENTORY_FILE, &status);
	_cleanup_fclose_ FILE *input = fd < 0 ? NULL : fdopen(fd, "r");
	int r = fd < 0 ? fd : -ENOMEM;

	if (!input) {
		closep(&fd);
		return error_errno(err, r, "cannot open " INVENTORY_FILE);
	}
	return inventory_parse(input, inventory, changes, err);
}

int inventory_write(int dir, const struct inventory *inventory, const struct changes *changes,
                    bool durable)
{
	_cleanup_buffer_ struct buffer text = {};

	inventory_format(inventory, changes, &text);
	return file_replace(dir, INVENTORY_FILE, text.data, text.size, 0600, durable);
}

void inventory_free(struct inventory *inventory)
{
	free(inventory->id);
	free(inventory->workspace);
	free(inventory->reason);
	strings_free(&inventory->policies);
	strings_free(&inventory->protected);
	*inventory = (struct inventory){};
}
