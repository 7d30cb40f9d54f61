/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/workspace/guards.h"

#include "base/alloc.h"
#include "base/text.h"

#define SYMLINKS_MAX 40

/* The code points that fold to ASCII letters, and those that HFS+ or ext4 ignore in a name. */
static const struct {
	uint32_t first;
	uint32_t last;
	const char *folded;
} foldings[] = {
	{ 0x00ad, 0x00ad, "" },    { 0x00df, 0x00df, "ss" },  { 0x0131, 0x0131, "i" },
	{ 0x017f, 0x017f, "s" },   { 0x034f, 0x034f, "" },    { 0x061c, 0x061c, "" },
	{ 0x115f, 0x1160, "" },    { 0x17b4, 0x17b5, "" },    { 0x180b, 0x180f, "" },
	{ 0x1e9e, 0x1e9e, "ss" },  { 0x200b, 0x200f, "" },    { 0x202a, 0x202e, "" },
	{ 0x2060, 0x206f, "" },    { 0x212a, 0x212a, "k" },   { 0x3164, 0x3164, "" },
	{ 0xfb00, 0xfb00, "ff" },  { 0xfb01, 0xfb01, "fi" },  { 0xfb02, 0xfb02, "fl" },
	{ 0xfb03, 0xfb03, "ffi" }, { 0xfb04, 0xfb04, "ffl" }, { 0xfb05, 0xfb06, "st" },
	{ 0xfe00, 0xfe0f, "" },    { 0xfeff, 0xfeff, "" },    { 0xffa0, 0xffa0, "" },
	{ 0xfff0, 0xfff8, "" },    { 0x1bca0, 0x1bca3, "" },  { 0x1d173, 0x1d17a, "" },
	{ 0xe0000, 0xe0fff, "" },
};

/* Folds the character at `bytes`, and returns how many bytes that took. */
static size_t fold_character(struct buffer *out, const uint8_t *bytes, size_t size)
{
	size_t length = 2 + (bytes[0] >= 0xe0) + (bytes[0] >= 0xf0);
	uint32_t point = bytes[0] & (0x7f >> length);
	bool valid = bytes[0] >= 0xc2 && length <= size;

	for (size_t i = 1; valid && i < length; i++) {
		valid = (bytes[i] & 0xc0) == 0x80;
		point = point << 6 | (bytes[i] & 0x3f);
	}
	for (size_t i = 0; valid && i < ARRAY_SIZE(foldings); i++) {
		if (point >= foldings[i].first && point <= foldings[i].last) {
			buffer_append(out, foldings[i].folded, strlen(foldings[i].folded));
			return length;
		}
	}
	*(uint8_t *)buffer_extend(out, 1) =
		bytes[0] + (bytes[0] >= 'A' && bytes[0] <= 'Z' ? 32 : 0);
	return 1;
}

void name_fold(struct buffer *out, const char *name, size_t length)
{
	size_t start = out->size;

	buffer_extend(out, 0);
	for (size_t at = 0; at < length;)
		at += fold_character(out, (const uint8_t *)name + at, length - at);
	while (out->size > start && strchr(". ", out->data[out->size - 1]))
		buffer_truncate(out, out->size - 1);
	if (out->size == start && length)
		buffer_append(out, "_", 1);        /* a path keeps its number of names */
	if (!strcmp(out->data + start, "git~1")) { /* the short name on FAT and NTFS */
		buffer_truncate(out, start);
		buffer_printf(out, ".git");
	}
}

char *path_folded(const char *path)
{
	struct buffer out = {};

	for (;;) {
		size_t length = strcspn(path, "/");

		name_fold(&out, path, length);
		if (!path[length])
			return buffer_take(&out);
		buffer_append(&out, "/", 1);
		path += length + 1;
	}
}

/* Returns the part of `absolute` inside the workspace, if that is news to the map. */
static const char *mark(struct string_map *map, const char *workspace, const char *absolute,
                        enum hold hold)
{
	const char *inside = text_path_below(absolute, workspace);
	_cleanup_free_ char *folded = inside ? path_folded(inside) : NULL;

	/* A link to the workspace as a whole does not make all of it configuration. */
	if (!inside || (!*inside && hold != HOLD_PROTECTED) ||
	    string_map_get(map, folded, strlen(folded)))
		return NULL;
	string_map_set(map, folded, hold);
	return inside;
}

/* As realpath(), but it goes on past names that are not there yet, and notes each on its way. */
void guards_add(struct guards *guards, const char *workspace, const char *path, enum hold hold)
{
	_cleanup_buffer_ struct buffer reached = {};
	_cleanup_free_ char *ahead = xstrdup(path);
	const char *next = ahead, *inside;
	int symlinks = 0;

	buffer_printf(&reached, "%s", *path == '/' ? "" : workspace);
	while (*(next += strspn(next, "/"))) {
		size_t length = strcspn(next, "/"), before = reached.size;
		_cleanup_free_ char *target = NULL;
		char *longer;
		const char *name = next, *slash = strrchr(reached.data, '/');

		next += length;
		if (length == 2 && !strncmp(name, "..", 2) && slash)
			buffer_truncate(&reached, slash - reached.data);
		if (length <= 2 && !strncmp(name, "..", length))
			continue;
		buffer_printf(&reached, "/%.*s", (int)length, name);
		mark(&guards->waypoints, workspace, reached.data, hold);
		target = tree_read_link(AT_FDCWD, reached.data);
		if (!target || ++symlinks > SYMLINKS_MAX)
			continue;
		buffer_truncate(&reached, *target == '/' ? 0 : before);
		longer = xasprintf("%s/%s", target, next);
		free(ahead);
		next = ahead = longer;
	}
	inside = mark(&guards->trees, workspace, reached.data, hold);
	if (inside)
		strings_add(&guards->paths, xstrdup(inside));
}

enum hold guards_find(const struct guards *guards, const char *folded, bool redirects)
{
	size_t length = strlen(folded);
	int64_t hold = redirects ? string_map_get(&guards->waypoints, folded, length) : 0;

	for (size_t end = 0; !hold && guards->paths.count && end <= length; end++)
		if (!end || end == length || folded[end] == '/')
			hold = string_map_get(&guards->trees, folded, end);
	return (enum hold)hold;
}

void guards_free(struct guards *guards)
{
	string_map_free(&guards->trees);
	string_map_free(&guards->waypoints);
	strings_free(&guards->paths);
}
