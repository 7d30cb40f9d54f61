/* SPDX-License-Identifier: Apache-2.0 */
#include <criterion/criterion.h>
#include <sys/mman.h>

#include "agent/workspace/gitconfig.h"
#include "agent/workspace/inventory.h"
#include "base/alloc.h"
#include "base/fd.h"

#define TEXT(text) (&(struct buffer){ .data = (char *)(text), .size = strlen(text) })

static const char *pick(unsigned int *seed, const char *const *choices, size_t count)
{
	return choices[rand_r(seed) % count];
}

Test(workspace_git_config, settings_that_run_commands_are_told_from_those_that_do_not)
{
	static const char *const harmless[] = {
		"",
		"\xef\xbb\xbf[CORE]\r\n\r\n\tFileMode = true\r\n",
		"[remote \"o\"]url=https://example.com/a.git\nfetch=+refs/heads/*:refs/remotes/o/*",
		"[remote \"o\"]url=ssh://git@[2001:db8::1]/a",
		"[branch \"a/b\"]remote=o\n[user]name=\"A # B\" ; pager = x",
		"[user]name=a\\\n[core]pager=x",
	};
	static const char *const risky[] = {
		"[core]pager=x",
		"[user]name=a # \\\n[core]pager=x",
		"[user][core]hooksPath=x",
		"[core]sshcommand=x",
		"[core]file=x",
		"[alias]name=!x",
		"[include]path=x",
		"[filter \"a\"]clean=x",
		"[core \"x\"]bare=x",
		"[submodule \"a\"]update=!x",
		"[remote \"o\"]url=ext::sh -c x",
		"[remote.o]url=helper://x",
		"[remote \"o\"]url=ssh://-oProxyCommand=x/y",
		"[remote \"o\"]uploadpack=x",
		"[branch \"a\"]remote=ext::x",
		"[branch \"a\"]merge=--upload-pack=x",
		"[user]name=\"a",
		"name=a",
	};

	for (size_t i = 0; i < ARRAY_SIZE(harmless); i++)
		cr_expect(git_config_change_is_harmless(TEXT(""), TEXT(harmless[i])), "%s",
		          harmless[i]);
	for (size_t i = 0; i < ARRAY_SIZE(risky); i++)
		cr_expect(!git_config_change_is_harmless(TEXT(""), TEXT(risky[i])), "%s", risky[i]);
	cr_expect(git_config_change_is_harmless(TEXT("[core]pager=a"),
	                                        TEXT("[core]bare\npager = a")));
	cr_expect(!git_config_change_is_harmless(TEXT("[core]pager=a"), TEXT("[core]pager=b")));
	cr_expect(!git_config_change_is_harmless(TEXT("[core]hookspath=a"), TEXT("")));
}

/* Releases of git differ in whether they keep the kind of blank inside a value. */
static void make_blanks_alike(struct buffer *text)
{
	for (size_t i = 0; i < text->size; i++)
		if (text->data[i] == '\t' || text->data[i] == '\r')
			text->data[i] = ' ';
}

static void list_as_git_does(void *context, const struct git_setting *setting)
{
	buffer_printf(context, "%s.%s%s%s%s%s%c", setting->section, setting->subsection ?: "",
	              setting->subsection ? "." : "", setting->name, setting->value ? "\n" : "",
	              setting->value ?: "", '\0');
}

static bool ask_git(const struct buffer *text, struct buffer *listing)
{
	_cleanup_close_ int file = memfd_create("config", 0);
	_cleanup_free_ char *command = xasprintf("exec git config -z -l -f /dev/fd/%d 2>&-", file);
	FILE *git;

	fd_write_all(file, text->data, text->size);
	git = popen(command, "r"); /* NOLINT(cert-env33-c) */
	if (!git)
		return false;
	fd_read_all(fileno(git), 1 << 20, listing);
	return pclose(git) == 0;
}

Test(workspace_git_config, whatever_is_accepted_reads_as_git_reads_it)
{
	static const char *const pieces[] = {
		"[Core]",   "[a \"B\\\"c\"]",
		"[a.B]",    "\nKey",
		"\nk-2 = ", "\nk=",
		"\nk=",     "\n",
		"\r\n",     "\r",
		" ",        "\t",
		"\"",       "\" #\"",
		"\\\n",     "\\\r\n",
		"\\n",      "\\\\",
		"\\",       "#",
		";",        "word",
		"=",        "]",
		"\xff",     "\v",
	};
	unsigned int seed = 1;

	for (int compared = 0; compared < 250;) {
		_cleanup_buffer_ struct buffer text = {}, ours = {}, theirs = {};

		buffer_printf(&text, "[s]\nk=");
		for (int count = rand_r(&seed) % 14; count; count--)
			buffer_printf(&text, "%s", pick(&seed, pieces, ARRAY_SIZE(pieces)));
		if (!git_config_parse(text.data, text.size, list_as_git_does, &ours))
			continue;
		compared++;
		cr_assert(ask_git(&text, &theirs), "git refuses: %s", text.data);
		make_blanks_alike(&ours);
		make_blanks_alike(&theirs);
		cr_assert(ours.size == theirs.size && !memcmp(ours.data, theirs.data, ours.size),
		          "%s", text.data);
	}
}

static int parse(const struct buffer *text, struct changes *changes, struct error *err)
{
	_cleanup_fclose_ FILE *input = fmemopen(text->data, text->size, "r");
	_cleanup_inventory_ struct inventory inventory = {};

	return inventory_parse(input, &inventory, changes, err);
}

static void format_one(char *path, mode_t mode, struct buffer *out)
{
	struct change change = { .path = path, .new.mode = mode, .hold = HOLD_SHELL };

	inventory_format(&(struct inventory){ .id = "a", .workspace = "/w" },
	                 &(struct changes){ .items = &change, .count = 1 }, out);
}

Test(workspace_inventory, any_path_comes_back_and_a_cut_file_is_noticed)
{
	unsigned int seed = 2;

	for (int round = 0; round < 500; round++) {
		_cleanup_changes_ struct changes whole = {}, cut = {};
		_cleanup_buffer_ struct buffer text = {};
		char path[24] = "\\x41";

		for (size_t i = round % 5; i < sizeof(path) - 1; i++)
			path[i] = (char)(1 + rand_r(&seed) % 255);
		for (char *slash; (slash = strchr(path, '/'));)
			*slash = '\\';
		format_one(path, S_IFREG | 0644, &text);
		cr_assert_eq(parse(&text, &whole, NULL), 0);
		cr_assert(!strcmp(whole.items->path, path) && whole.items->hold == HOLD_SHELL);
		buffer_truncate(&text, 1 + rand_r(&seed) % (text.size - 2));
		cr_assert_lt(parse(&text, &cut, NULL), 0);
	}
}

Test(workspace_inventory, refuses_ways_out_set_id_bits_and_later_versions)
{
	static const struct {
		char *path;
		mode_t mode;
	} cases[] = { { "../a", S_IFREG }, { "/a", S_IFREG },        { "a/./b", S_IFREG },
		      { "", S_IFREG },     { "a", S_IFREG | 04755 }, { "a", S_IFCHR },
		      { "a", S_IFLNK } };
	struct error err;

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		_cleanup_changes_ struct changes changes = {};
		_cleanup_buffer_ struct buffer text = {};

		format_one(cases[i].path, cases[i].mode, &text);
		cr_assert_eq(parse(&text, &changes, &err), -EBADMSG);
		cr_assert(strstr(err.message, INVENTORY_FILE ":2: "), "%s", err.message);
	}
	cr_assert_eq(parse(TEXT("{\"version\":2}"), NULL, &err), -EPROTO);
}
