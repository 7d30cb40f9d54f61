/* SPDX-License-Identifier: Apache-2.0 */
#include <string.h>

#include "base/alloc.h"
#include "base/text.h"
#include "policy-compiler/git_terms.h"
#include "policy-compiler/node.h"

#define OPTION_MAX 1024

/* A name that the pattern takes, to be checked as any other. The caller frees it. */
static char *example_of(const char *pattern)
{
	char *example = xstrdup(pattern), *star = strchr(example, '*');

	if (star && !star[1])
		*star = 'x';
	return example;
}

static int check_ref(const char *text, struct error *err)
{
	_cleanup_free_ char *example = example_of(text);

	if (!text_starts_with(text, "refs/"))
		return error_set(err, EINVAL,
		                 "'%.80s' is not a ref's full name; write refs/heads/%.80s or "
		                 "refs/tags/%.80s",
		                 text, text, text);
	if (!git_ref_is_valid(example))
		return error_set(err, EINVAL,
		                 "'%.80s' is not a ref's name; a '*' may stand only at its end",
		                 text);
	return 0;
}

static int check_option(const char *text, struct error *err)
{
	_cleanup_free_ char *example = example_of(text);

	if (strchr(example, '*') || strlen(text) > OPTION_MAX)
		return error_set(err, EINVAL,
		                 "a push option has up to %d bytes, and a '*' only at its end",
		                 OPTION_MAX);
	return 0;
}

static int parse_repository(const char *text, char name[GIT_NAME_MAX + 1], struct error *err)
{
	_cleanup_free_ char *example = example_of(text + (*text == '/'));

	if (!git_repository_spell(example, strlen(example), name))
		return error_set(err, EINVAL,
		                 "'%.80s' is not a repository; write its path without the host, as "
		                 "in acme/app or acme/*",
		                 text);
	if (strchr(text, '*'))
		name[strlen(name) - 1] = '*';
	return 0;
}

static struct node_list read_list(struct draft *draft, const struct node *node, const char *what)
{
	struct node_list list = node_list(draft, node);

	if (list.count > GIT_LIST_MAX)
		draft_fail(draft, &node->place, "%s lists too many: the limit is %d", what,
		           GIT_LIST_MAX);
	return draft->failed ? (struct node_list){} : list;
}

static void add_patterns(struct draft *draft, const struct node *node, const char *what,
                         int (*check)(const char *, struct error *), char ***items, size_t *count)
{
	struct node_list list = read_list(draft, node, what);
	char **all = arena_alloc(&draft->scratch, (*count + list.count + 1) * sizeof(char *));
	struct error cause;

	for (size_t i = 0; i < *count; i++)
		all[i] = (*items)[i];
	*items = all;
	for (size_t i = 0; i < list.count && !draft->failed; i++) {
		const char *text = node_text(draft, list.items[i], what);

		if (!draft->failed && check(text, &cause) < 0)
			draft_fail(draft, &list.items[i]->place, "%s", cause.message);
		all[(*count)++] = arena_string(draft->kept, text);
	}
}

static Terms__Repository *read_entry(struct draft *draft, const struct node *node)
{
	Terms__Repository *entry = TERMS_NEW(&draft->scratch, Terms__Repository, TERMS__REPOSITORY);
	const struct node *repository = NULL, *push = NULL, *approve = NULL, *options = NULL;
	char name[GIT_NAME_MAX + 1];

	if (node->kind == NODE_SCALAR)
		repository = node;
	else
		NODE_FIELDS(draft, node, "an entry of 'git'", { "repository", &repository },
		            { "push", &push }, { "approve", &approve },
		            { "push_options", &options });
	if (!repository)
		draft_fail(draft, &node->place, "an entry of 'git' needs a 'repository'");
	else if (NODE_PARSE(draft, repository, "'repository'", parse_repository, name))
		entry->name = arena_string(draft->kept, name);
	add_patterns(draft, approve, "'approve'", check_ref, &entry->marked, &entry->n_marked);
	entry->refs = entry->marked;
	entry->n_refs = entry->n_marked;
	add_patterns(draft, push, "'push'", check_ref, &entry->refs, &entry->n_refs);
	add_patterns(draft, options, "'push_options'", check_option, &entry->options,
	             &entry->n_options);
	return entry;
}

Terms__Git *draft_read_git(struct draft *draft, const struct node *node)
{
	struct node_list list = read_list(draft, node, "'git'");
	Terms__Repository *entries[GIT_LIST_MAX];
	size_t patterns = 0;

	if (node && !list.count)
		draft_fail(draft, &node->place,
		           "'git' is empty; list a repository, or leave it out");
	for (size_t i = 0; i < list.count && !draft->failed; i++) {
		entries[i] = read_entry(draft, list.items[i]);
		patterns += entries[i]->n_refs + entries[i]->n_options;
		if (patterns > GIT_PATTERNS_MAX)
			draft_fail(draft, &list.items[i]->place,
			           "'git' lists more than %d refs and options in all",
			           GIT_PATTERNS_MAX);
	}
	return node && !draft->failed ? git_terms_gather(draft->kept, entries, list.count) : NULL;
}
