/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/detect/signs.h"

#include <ctype.h>
#include <stdio.h>

#include "base/alloc.h"
#include "base/message.h"
#include "base/text.h"
#include "policy-compiler/values.h"

#define WORD_MAX 64
#define ARGUMENTS_READ 8

/* The list has a space before and after each word. */
static bool is_among(const char *list, const char *word, size_t length)
{
	char spaced[WORD_MAX];

	if (length > sizeof(spaced) - 3 || memchr(word, ' ', length))
		return false;
	snprintf(spaced, sizeof(spaced), " %.*s ", (int)length, word);
	return strstr(list, spaced);
}

static const char *last_name(const char *path)
{
	const char *slash = strrchr(path, '/');

	return slash ? slash + 1 : path;
}

/* Up to a space, since programs put their arguments in their titles. Numbers all read as one. */
static char *put_program(char *out, const char *name)
{
	for (size_t i = 0; name[i] && name[i] != ' ' && i < WORD_MAX; i++) {
		unsigned char letter = name[i];

		if (!isdigit(letter))
			*out++ = (char)(isalpha(letter) || strchr("._+-", letter) ? letter : '?');
		else if (!i || !isdigit((unsigned char)name[i - 1]))
			*out++ = '#';
	}
	return *name && *name != ' ' ? out : stpcpy(out, "?");
}

static const char *whereabouts(const char *path, const char *workspace)
{
	static const char *const system[] = { "/usr", "/bin", "/sbin", "/lib", "/opt" };
	_cleanup_free_ char *normal = policy_normalise_path(path);

	if (*path != '/' || (*workspace && text_path_below(path, workspace)))
		return "./";
	for (size_t i = 0; i < ARRAY_SIZE(system); i++)
		if (text_path_below(path, system[i]) && text_path_below(normal, system[i]) &&
		    !strstr(path, "/../../../"))
			return "";
	return "elsewhere/";
}

struct sign sign_launch(const Corpoclaw__Exec *exec, const char *workspace)
{
	_cleanup_free_ char *path = message_text(exec->path);
	_cleanup_free_ char *parent =
		exec->n_lineage ? message_text(exec->lineage[0]->name) : xstrdup("");
	struct sign sign = {};
	char *end = stpcpy(put_program(sign.text, parent), " > ");

	put_program(stpcpy(end, whereabouts(path, workspace)), last_name(path));
	return sign;
}

/* Whether one of the first arguments is among `words`, or is a bundle of options with `letter`. */
static bool has_option(const Corpoclaw__Exec *exec, const char *words, char letter, bool dashless)
{
	for (size_t i = 1; i < MIN(exec->n_argv, (size_t)ARGUMENTS_READ); i++) {
		_cleanup_free_ char *word = message_text(exec->argv[i]);
		bool bundle =
			(*word == '-' && word[1] != '-') || (dashless && i == 1 && *word != '-');

		if (is_among(words, word, strlen(word)) ||
		    (letter && bundle && strchr(word, letter)))
			return true;
	}
	return false;
}

bool sign_packs(const Corpoclaw__Exec *exec)
{
	static const struct {
		const char *programs;
		const char *words;
		char letter;
		bool packs_if_given; /* else it packs unless one is given */
	} packers[] = {
		{ " tar bsdtar jar ", " --create ", 'c', true },
		{ " cpio ", " --create ", 'o', true },
		{ " 7z 7za 7zr rar ", " a ", 0, true },
		{ " git ", " archive bundle ", 0, true },
		{ " openssl ", " enc base64 smime cms ", 0, true },
		{ " gpg ", " -c -e --symmetric --encrypt --enarmor ", 0, true },
		{ " gzip pigz bzip2 xz lzma zstd lz4 brotli age ", " --decompress --decrypt ", 'd',
		  false },
		{ " base64 base32 basenc ", " --decode ", 'd', false },
		{ " xxd ", " ", 'r', false },
		{ " zip uuencode ", " ", 0, false },
	};
	_cleanup_free_ char *path = message_text(exec->path);
	const char *name = last_name(path);

	for (size_t i = 0; i < ARRAY_SIZE(packers); i++)
		if (is_among(packers[i].programs, name, strlen(name)))
			return has_option(exec, packers[i].words, packers[i].letter, i == 0) ==
			       packers[i].packs_if_given;
	return false;
}

struct sign sign_destination(const Corpoclaw__Connection *connection)
{
	const char *port = strrchr(connection->target, ':');
	struct sign sign;

	if (connection->inbound)
		snprintf(sign.text, sizeof(sign.text), "published-port-%u", connection->port);
	else if (port)
		snprintf(sign.text, sizeof(sign.text), "%.*s", (int)(port - connection->target),
		         connection->target);
	else
		snprintf(sign.text, sizeof(sign.text), "%s",
		         *connection->name ? connection->name : connection->address);
	return sign;
}

bool sign_is_specimen(const char *path, const char *workspace)
{
	static const char folders[] =
		" test tests __tests__ testdata fixtures spec node_modules site-packages ";

	path = *workspace ? text_path_below(path, workspace) : NULL;
	for (const char *slash; path && (slash = strchr(path, '/')); path = slash + 1)
		if (is_among(folders, path, slash - path))
			return true;
	return false;
}

bool sign_is_disposable(const char *name, bool is_folder)
{
	static const char folders[] =
		" build dist out target obj node_modules __pycache__ .venv venv .tox .cache .gradle"
		" .next .pytest_cache .mypy_cache .ruff_cache coverage CMakeFiles ";
	static const char endings[] = " .o .obj .a .so .d .pyc .class .log .tmp .gcda ";
	const char *ending = strrchr(name, '.');

	if (is_folder)
		return is_among(folders, name, strlen(name));
	return ending && is_among(endings, ending, strlen(ending));
}
