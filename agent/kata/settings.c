/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/kata/settings.h"

#include <ctype.h>
#include <dirent.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/file.h"
#include "base/text.h"

#define FILE_MAX (1 << 20)

int kata_settings_add(struct kata_settings *settings, const char *path, struct buffer *text,
                      struct error *err)
{
	struct containerd_file *file = ARRAY_PUSH(settings->files, settings->count);

	file->path = xstrdup(path);
	file->text = *text;
	*text = (struct buffer){};
	return toml_parse(path, &file->text, &file->toml, err);
}

static int add_file(struct kata_settings *settings, const char *path, struct error *err)
{
	_cleanup_buffer_ struct buffer text = {};
	struct stat status;
	int r;

	if (settings->count == KATA_FILES_MAX)
		return error_set(err, E2BIG, "%s: there are more than %d drop-ins", path,
		                 KATA_FILES_MAX - 1);
	if (!stat(path, &status) && !S_ISREG(status.st_mode))
		return error_set(err, EINVAL, "%s is no plain file, so Kata cannot read it", path);
	r = file_read(AT_FDCWD, path, FILE_MAX, &text);
	return r < 0 ? error_errno(err, r, "cannot read %s, of up to 1 MiB", path)
	             : kata_settings_add(settings, path, &text, err);
}

static int is_entry(const struct dirent *entry)
{
	return strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0;
}

static int by_bytes(const struct dirent **one, const struct dirent **other)
{
	return strcmp((*one)->d_name, (*other)->d_name);
}

/* As Kata does: beside the file that a symlink leads to, and whatever their names end in. */
int kata_settings_load(const char *path, struct kata_settings *out, struct error *err)
{
	_cleanup_free_ char *real = realpath(path, NULL), *folder = NULL;
	struct dirent **entries = NULL;
	int count, r;

	if (!real)
		return error_errno(err, errno, "cannot read %s", path);
	r = add_file(out, real, err);
	if (r < 0)
		return r;
	folder = xasprintf("%.*s/config.d", (int)(strrchr(real, '/') - real), real);
	count = scandir(folder, &entries, is_entry, by_bytes);
	if (count < 0)
		return errno == ENOENT ? 0 : error_errno(err, errno, "cannot list %s", folder);
	for (int i = 0; i < count; i++) {
		_cleanup_free_ char *drop_in = xasprintf("%s/%s", folder, entries[i]->d_name);

		r = r ?: add_file(out, drop_in, err);
		free(entries[i]);
	}
	free((void *)entries);
	return r;
}

void kata_settings_free(struct kata_settings *settings)
{
	containerd_free(&(struct containerd){ .files = settings->files, .count = settings->count });
	*settings = (struct kata_settings){};
}

/* The Go runtime takes a key in any letter case. */
static bool is_in_table(const struct strings *path, const char *section, const char *name)
{
	return !strcasecmp(path->items[0], section) &&
	       (!name || (path->count > 1 && !strcmp(path->items[1], name)));
}

struct setting kata_settings_find(const struct kata_settings *settings, const char *section,
                                  const char *name, const char *key, size_t *line)
{
	struct setting found = {}, table = { settings->files, NULL };
	size_t depth = name ? 2 : 1;

	for (size_t f = 0; f < settings->count; f++) {
		const struct containerd_file *file = &settings->files[f];

		for (size_t i = 0; i < file->toml.count; i++) {
			const struct toml_item *item = &file->toml.items[i];

			if (!is_in_table(&item->path, section, name))
				continue;
			if (!table.item)
				table = (struct setting){ file, item };
			if (!item->is_header && item->path.count == depth + 1 &&
			    !strcasecmp(item->path.items[depth], key))
				found = (struct setting){ file, item };
		}
	}
	*line = setting_line(found.item ? found : table);
	return found.item ? found : (struct setting){ table.file, NULL };
}

void kata_settings_names(const struct kata_settings *settings, const char *section,
                         struct strings *out)
{
	for (size_t f = 0; f < settings->count; f++)
		for (size_t i = 0; i < settings->files[f].toml.count; i++) {
			const struct strings *path = &settings->files[f].toml.items[i].path;

			if (path->count > 1 && is_in_table(path, section, NULL) &&
			    out->count < KATA_TABLES_MAX)
				strings_add_once(out, path->items[1]);
		}
}

size_t setting_line(struct setting setting)
{
	size_t line = 1;

	for (size_t i = 0; setting.item && i < setting.item->start; i++)
		line += setting.file->text.data[i] == '\n';
	return line;
}

bool setting_is_true(struct setting setting)
{
	return setting.item &&
	       text_starts_with(setting.file->text.data + setting.item->value, "true");
}

uint64_t setting_number(struct setting setting)
{
	static const struct {
		const char *prefix;
		int base;
	} bases[] = { { "0x", 16 }, { "0o", 8 }, { "0b", 2 } };
	const char *at = setting.item ? setting.file->text.data + setting.item->value : "";
	char digits[80] = {};
	int base = 10;

	at += *at == '+';
	for (size_t i = 0; i < ARRAY_SIZE(bases); i++)
		if (text_starts_with(at, bases[i].prefix))
			base = bases[i].base;
	at += base == 10 ? 0 : 2;
	for (size_t n = 0; n + 1 < sizeof(digits) && (isxdigit((unsigned char)*at) || *at == '_');
	     at++)
		if (*at != '_')
			digits[n++] = *at;
	return strtoull(digits, NULL, base);
}

const char *setting_text(struct setting setting)
{
	return setting.item && setting.item->values.count ? setting.item->values.items[0] : "";
}
