/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/cni/containerd.h"

#include <string.h>

#include "agent/cni/json_text.h"
#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/text.h"

#define OLD_CRI "io.containerd.grpc.v1.cri"
#define NEW_CRI "io.containerd.cri.v1.runtime" /* from version 3 on */
#define BUILT_IN "runc"
#define BASE_KEY "base_runtime_spec"
#define ADDED " # added by corpoclaw"

/* plugins.CRI.containerd.runtimes.NAME */
#define RUNTIME_DEPTH 5
#define PATH(...) ((const char *const[]){ __VA_ARGS__, NULL })
#define RUNTIME(...) PATH("containerd", "runtimes", __VA_ARGS__)

struct place {
	struct containerd_file *file;
	const struct toml_item *item;
};

int containerd_add_file(struct containerd *containerd, const char *path, struct buffer *text,
                        struct error *err)
{
	struct containerd_file *file = ARRAY_PUSH(containerd->files, containerd->count);

	file->path = xstrdup(path);
	file->old = *text;
	*text = (struct buffer){};
	buffer_append(&file->text, file->old.data ?: "", file->old.size);
	return toml_parse(path, &file->text, &file->toml, err);
}

void containerd_free(struct containerd *containerd)
{
	for (size_t i = 0; i < containerd->count; i++) {
		free(containerd->files[i].path);
		buffer_free(&containerd->files[i].old);
		buffer_free(&containerd->files[i].text);
		toml_free(&containerd->files[i].toml);
	}
	free(containerd->files);
	*containerd = (struct containerd){};
}

/* How many parts the item has after these, which begin at its part `from`; -1 if it lacks them. */
static int parts_after(const struct toml_item *item, size_t from, const char *const *parts)
{
	for (; *parts; parts++, from++)
		if (from >= item->path.count || strcmp(item->path.items[from], *parts) != 0)
			return -1;
	return (int)(item->path.count - from);
}

static bool is_cri(const struct toml_item *item)
{
	return parts_after(item, 0, PATH("plugins", OLD_CRI)) >= 0 ||
	       parts_after(item, 0, PATH("plugins", NEW_CRI)) >= 0;
}

static bool has_cri(const struct containerd_file *file)
{
	for (size_t i = 0; i < file->toml.count; i++)
		if (is_cri(&file->toml.items[i]))
			return true;
	return false;
}

size_t containerd_count_cri_files(const struct containerd *containerd)
{
	size_t count = 0;

	for (size_t i = 0; i < containerd->count; i++)
		count += has_cri(&containerd->files[i]);
	return count;
}

/* The main file, if none has any. */
static size_t last_cri_file(const struct containerd *containerd)
{
	size_t i = containerd->count - 1;

	while (i && !has_cri(&containerd->files[i]))
		i--;
	return i;
}

/* Steps through the CRI's items that are in force, later ones last. `at` starts zeroed. */
static bool next(const struct containerd *containerd, struct place *at)
{
	size_t i = at->item ? (size_t)(at->item - at->file->toml.items) + 1 : 0;

	at->file =
		at->file ?: &containerd->files[containerd->merges ? 0 : last_cri_file(containerd)];
	for (; at->file < containerd->files + containerd->count; at->file++, i = 0)
		for (; i < at->file->toml.count; i++) {
			at->item = &at->file->toml.items[i];
			if (is_cri(at->item))
				return true;
		}
	return false;
}

static struct place find(const struct containerd *containerd, const char *const *parts)
{
	struct place found = {};

	for (struct place at = {}; next(containerd, &at);)
		if (parts_after(at.item, 2, parts) == 0)
			found = at;
	return found;
}

static const char *text_of(const struct toml_item *item)
{
	return item && item->values.count ? item->values.items[0] : "";
}

static const struct toml_item *find_in(const struct containerd_file *file, const char *const *parts)
{
	for (size_t i = 0; i < file->toml.count; i++)
		if (parts_after(&file->toml.items[i], 0, parts) == 0)
			return &file->toml.items[i];
	return NULL;
}

static long number_of(const struct containerd_file *file, const struct toml_item *item)
{
	return strtol(file->text.data + item->value, NULL, 0);
}

int containerd_version(const struct containerd *containerd, struct error *err)
{
	const struct containerd_file *file = containerd->files;
	const struct toml_item *item = find_in(file, PATH("version"));
	long version = item ? number_of(file, item) : 1;

	if (!file->toml.count) /* we are about to say so */
		return 2;
	if (version >= 2 && version <= 4)
		return (int)version;
	return toml_fail(file->path, &file->text, item ? item->value : 0,
	                 "'version' is not 2, 3 or 4; `containerd config dump` prints the same "
	                 "settings in a newer form",
	                 err);
}

const char *containerd_socket(const struct containerd *containerd)
{
	const char *socket = "/run/containerd/containerd.sock";

	for (size_t i = 0; i < containerd->count; i++) {
		const struct containerd_file *file = &containerd->files[i];
		const char *given = text_of(
			find_in(file, PATH("plugins", "io.containerd.server.v1.grpc", "address"))
				?: find_in(file, PATH("grpc", "address")));

		socket = *given ? given : socket;
	}
	return socket;
}

const char *containerd_cni(const struct containerd *containerd, const char *key)
{
	return text_of(find(containerd, PATH("cni", key)).item);
}

const char *containerd_runtime(const struct containerd *containerd, const char *name,
                               const char *key)
{
	return text_of(find(containerd, RUNTIME(name, key)).item);
}

bool containerd_has_many_networks(const struct containerd *containerd)
{
	struct place most = find(containerd, PATH("cni", "max_conf_num"));

	for (struct place at = {}; next(containerd, &at);)
		if (at.item->path.count == RUNTIME_DEPTH + 1 &&
		    parts_after(at.item, RUNTIME_DEPTH, PATH("cni_max_conf_num")) == 0 &&
		    number_of(at.file, at.item) > 1)
			return true;
	return most.item && number_of(most.file, most.item) != 1;
}

static void add_once(struct strings *names, const char *name)
{
	if (names->count <= CONTAINERD_RUNTIMES_MAX)
		strings_add_once(names, name);
}

void containerd_list_runtimes(const struct containerd *containerd, struct strings *out)
{
	const char *chosen =
		text_of(find(containerd, PATH("containerd", "default_runtime_name")).item);

	for (struct place at = {}; next(containerd, &at);)
		if (parts_after(at.item, 2, PATH("containerd", "runtimes")) > 0)
			add_once(out, at.item->path.items[RUNTIME_DEPTH - 1]);
	if (containerd->merges || !*chosen || !strcmp(chosen, BUILT_IN))
		add_once(out, BUILT_IN);
}

static int change(struct containerd_file *file, size_t start, size_t end, const char *text,
                  struct error *err)
{
	text_splice(&file->text, start, end, text);
	toml_free(&file->toml);
	return toml_parse(file->path, &file->text, &file->toml, err);
}

/* In the kind of quotes that it had, where they can hold the text. */
static int set_value(struct containerd_file *file, const struct toml_item *item, const char *text,
                     struct error *err)
{
	bool literal = file->text.data[item->value] == '\'' && !strpbrk(text, "'\n");
	_cleanup_free_ char *quoted = literal ? xasprintf("'%s'", text) : toml_quote(text);

	return change(file, item->value, item->end, quoted, err);
}

/* Each line is marked as ours. A last line that had no end gets none from us. */
static int insert(struct containerd_file *file, size_t at, const char *const *lines,
                  struct error *err)
{
	const char *newline = strstr(file->text.data, "\r\n") ? "\r\n" : "\n";
	bool open = at && file->text.data[at - 1] != '\n';
	_cleanup_buffer_ struct buffer added = {};

	for (; *lines; lines++)
		if (**lines)
			buffer_printf(&added, "%s%s" ADDED "%s", open ? newline : "", *lines,
			              open ? "" : newline);
	return change(file, at, at, added.data, err);
}

static int add_table(struct containerd *containerd, struct containerd_file *file, const char *name,
                     const char *setting, struct error *err)
{
	const struct toml_item *own = find_in(file, PATH("version"));
	long version = own ? number_of(file, own) : containerd_version(containerd, NULL);
	_cleanup_free_ char *quoted = toml_quote(name);
	_cleanup_free_ char *header = xasprintf("[plugins.\"%s\".containerd.runtimes.%s]",
	                                        version >= 3 ? NEW_CRI : OLD_CRI, quoted);
	/* Before release 2.0, a table replaces the built-in one. */
	bool untyped =
		!strcmp(name, BUILT_IN) && !find(containerd, RUNTIME(name, "runtime_type")).item;

	return insert(file, file->text.size,
	              PATH(file->toml.count ? "" : "version = 2", header,
	                   untyped ? "  runtime_type = \"io.containerd.runc.v2\"" : "", setting),
	              err);
}

/* Whether the key, by its dots or braces, makes that runtime's table or one above it. */
static bool closes_table(const struct toml_item *item, const char *name)
{
	const char *const *parts = RUNTIME(name);

	for (size_t i = 2; i < MIN(item->path.count, RUNTIME_DEPTH); i++)
		if (strcmp(item->path.items[i], parts[i - 2]) != 0)
			return false;
	return !item->is_header && item->table_depth < RUNTIME_DEPTH;
}

static struct containerd_file *home_of(const struct containerd *containerd, const char *name)
{
	struct containerd_file *home = &containerd->files[last_cri_file(containerd)];

	for (struct place at = {}; next(containerd, &at);)
		if (parts_after(at.item, 2, RUNTIME(name)) >= 0)
			home = at.file;
	return home;
}

int containerd_set_base_spec(struct containerd *containerd, const char *name, const char *path,
                             struct error *err)
{
	struct place key = find(containerd, RUNTIME(name, BASE_KEY));
	struct place table = find(containerd, RUNTIME(name));
	struct containerd_file *file = table.file ?: home_of(containerd, name);
	_cleanup_free_ char *quoted = toml_quote(path), *line = NULL;
	size_t indent = 0;

	if (key.item && !key.item->is_header)
		return set_value(key.file, key.item, path, err);
	while (table.item && indent < table.item->start &&
	       file->text.data[table.item->start - indent - 1] == ' ')
		indent++;
	line = xasprintf("%*s" BASE_KEY " = %s", (int)indent + 2, "", quoted);
	if (table.item && table.item->is_header)
		return insert(file, table.item->next_line, PATH(line), err);
	for (size_t i = 0; i < file->toml.count; i++)
		if (is_cri(&file->toml.items[i]) && closes_table(&file->toml.items[i], name))
			return toml_fail(
				file->path, &file->text, file->toml.items[i].start,
				"a runtime is set with dots or braces here; give it a [table] of "
				"its own, or the key " BASE_KEY " = \"\"",
				err);
	return add_table(containerd, file, name, line, err);
}

static bool is_added(const struct containerd_file *file, const struct toml_item *item)
{
	return item->next_line && text_starts_with(file->text.data + item->end, ADDED);
}

/* A table or a version of ours stays, with all that it needs, once another's setting needs it. */
static bool is_needed(const struct containerd_file *file, const struct toml_item *item)
{
	size_t depth = item->table_depth;

	if (!strcmp(item->path.items[item->path.count - 1], BASE_KEY))
		return false;
	for (size_t i = 0; i < file->toml.count; i++) {
		const struct toml_item *other = &file->toml.items[i];
		size_t same = 0;

		while (same < MIN(depth, other->path.count) &&
		       !strcmp(item->path.items[same], other->path.items[same]))
			same++;
		if (same == depth && !is_added(file, other) &&
		    (!depth || other->table_depth == depth))
			return true;
	}
	return false;
}

static int take_out(struct containerd_file *file, const struct toml_item *item, struct error *err)
{
	const char *data = file->text.data;
	size_t start = item->start;

	while (start && data[start - 1] == ' ')
		start--;
	if (start && data[start - 1] == '\n' && data[item->next_line - 1] != '\n')
		start -= start > 1 && data[start - 2] == '\r' ? 2 : 1;
	return change(file, start, item->next_line, "", err);
}

int containerd_unset_base_specs(struct containerd *containerd, struct error *err)
{
	int r = 0;

	for (size_t n = 0; n < containerd->count; n++) {
		struct containerd_file *file = &containerd->files[n];

		for (size_t i = file->toml.count; !r && i-- > 0;) {
			const struct toml_item *item = &file->toml.items[i];

			if (is_added(file, item))
				r = is_needed(file, item) ? 0 : take_out(file, item, err);
			else if (is_cri(item) &&
			         parts_after(item, RUNTIME_DEPTH, PATH(BASE_KEY)) == 0 &&
			         strstr(text_of(item), "/" OWN_SPEC))
				r = set_value(file, item, "", err);
		}
	}
	return r;
}
