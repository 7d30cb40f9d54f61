/* SPDX-License-Identifier: Apache-2.0 */
#include "policy-compiler/git_terms.h"

#include <ctype.h>
#include <string.h>

#include "base/text.h"
#include "policy-compiler/values.h"

bool git_ref_is_valid(const char *ref)
{
	static const char *const never[] = { "..", "//", "/.", "@{", ".lock/" };

	for (const char *at = ref; *at; at++)
		if ((unsigned char)*at <= ' ' || strchr("~^:?*[\\\x7f", *at))
			return false;
	for (size_t i = 0; i < ARRAY_SIZE(never); i++)
		if (strstr(ref, never[i]))
			return false;
	return text_starts_with(ref, "refs/") && strlen(ref) <= GIT_REF_MAX &&
	       !text_ends_with(ref, "/") && !text_ends_with(ref, ".") &&
	       !text_ends_with(ref, ".lock");
}

bool git_repository_spell(const char *name, size_t length, char out[GIT_NAME_MAX + 1])
{
	if (length > 4 && !strncasecmp(name + length - 4, ".git", 4))
		length -= 4;
	if (!length || length > GIT_NAME_MAX)
		return false;
	for (size_t i = 0; i < length; i++)
		out[i] = (char)tolower((unsigned char)name[i]);
	out[length] = '\0';
	/* With `.git` inside, a server may find another repository in the path than we do. */
	return strspn(out, LOWER_CASE DIGITS "-_.~+/") == length && *out != '/' &&
	       !text_ends_with(out, "/") && !strstr(out, "//") && !strstr(out, "..") &&
	       !strstr(out, "./") && !text_ends_with(out, ".") && !strstr(out, ".git/") &&
	       !text_ends_with(out, ".git");
}

static bool covers(const char *wide, const char *narrow,
                   int (*compare)(const char *, const char *, size_t))
{
	size_t length = strlen(wide);

	return !compare(wide, narrow, text_ends_with(wide, "*") ? length - 1 : length + 1);
}

bool git_pattern_covers(const char *wide, const char *narrow)
{
	return covers(wide, narrow, strncmp);
}

static bool any_covers(char *const *patterns, size_t count, const char *name,
                       int (*compare)(const char *, const char *, size_t))
{
	for (size_t i = 0; i < count; i++)
		if (covers(patterns[i], name, compare))
			return true;
	return false;
}

/* The narrowest comes last, and has all that the wider ones say. */
const Terms__Repository *git_terms_find(const Terms__Git *git, const char *repository)
{
	for (size_t i = git->n_repositories; i--;)
		if (git_pattern_covers(git->repositories[i]->name, repository))
			return git->repositories[i];
	return NULL;
}

enum ref_right git_ref_right(const Terms__Repository *entry, const char *ref)
{
	if (!entry || !any_covers(entry->refs, entry->n_refs, ref, strncmp))
		return REF_REFUSED;
	/* On some servers' disks MAIN is main. */
	return any_covers(entry->marked, entry->n_marked, ref, strncasecmp) ? REF_MARKED
	                                                                    : REF_GRANTED;
}

bool git_option_is_listed(const Terms__Repository *entry, const char *option)
{
	return any_covers(entry->options, entry->n_options, option, strncmp);
}
