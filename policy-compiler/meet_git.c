/* SPDX-License-Identifier: Apache-2.0 */
/* Two patterns are apart, or one covers the other. So a list has one shortest form. */
#include <string.h>

#include "policy-compiler/git_terms.h"

struct patterns {
	char **items;
	size_t count;
};

#define PATTERNS(entry, field) ((struct patterns){ (entry)->field, (entry)->n_##field })
#define SET_PATTERNS(entry, field, value)             \
	({                                            \
		struct patterns patterns_ = (value);  \
		(entry)->field = patterns_.items;     \
		(entry)->n_##field = patterns_.count; \
	})

/* Each comes just before those that it covers. */
static int compare_patterns(const void *left, const void *right)
{
	const unsigned char *a = *(const unsigned char *const *)left;
	const unsigned char *b = *(const unsigned char *const *)right;

	for (; *a && *a == *b; a++, b++)
		;
	return (*a == '*' ? -1 : *a) - (*b == '*' ? -1 : *b);
}

static struct patterns either(struct arena *arena, struct patterns a, struct patterns b)
{
	struct patterns all = { arena_alloc(arena, (a.count + b.count + 1) * sizeof(char *)), 0 };

	for (size_t i = 0; i < a.count + b.count; i++)
		all.items[i] = i < a.count ? a.items[i] : b.items[i - a.count];
	qsort((void *)all.items, a.count + b.count, sizeof(char *), compare_patterns);
	for (size_t i = 0; i < a.count + b.count; i++)
		if (!all.count || !git_pattern_covers(all.items[all.count - 1], all.items[i]))
			all.items[all.count++] = all.items[i];
	return all;
}

static struct patterns within(struct arena *arena, struct patterns narrow, struct patterns wide)
{
	struct patterns kept = { arena_alloc(arena, (narrow.count + 1) * sizeof(char *)), 0 };

	for (size_t i = 0; i < narrow.count; i++) {
		size_t j = 0;

		while (j < wide.count && !git_pattern_covers(wide.items[j], narrow.items[i]))
			j++;
		if (j < wide.count)
			kept.items[kept.count++] = narrow.items[i];
	}
	return kept;
}

static struct patterns common(struct arena *arena, struct patterns a, struct patterns b)
{
	return either(arena, within(arena, a, b), within(arena, b, a));
}

/* Marks only hold back, so those of both sides count however the rest is joined. */
static Terms__Repository *join(struct arena *arena, char *name, const Terms__Repository *a,
                               const Terms__Repository *b, __typeof__(either) *how)
{
	Terms__Repository *entry = TERMS_NEW(arena, Terms__Repository, TERMS__REPOSITORY);

	entry->name = name;
	SET_PATTERNS(entry, refs, how(arena, PATTERNS(a, refs), PATTERNS(b, refs)));
	SET_PATTERNS(entry, options, how(arena, PATTERNS(a, options), PATTERNS(b, options)));
	SET_PATTERNS(entry, marked, either(arena, PATTERNS(a, marked), PATTERNS(b, marked)));
	return entry;
}

static int compare_entries(const void *a, const void *b)
{
	return compare_patterns((void *)&(*(Terms__Repository *const *)a)->name,
	                        (void *)&(*(Terms__Repository *const *)b)->name);
}

static bool adds_to(const Terms__Repository *entry, const Terms__Repository *wider)
{
	Terms__Repository renamed = *wider;

	renamed.name = entry->name;
	return terms_compare(entry, &renamed) != 0;
}

Terms__Git *git_terms_gather(struct arena *arena, Terms__Repository *const *entries, size_t count)
{
	Terms__Git *git = TERMS_NEW(arena, Terms__Git, TERMS__GIT);

	if (!count)
		return git;
	git->repositories = arena_copy(arena, (const void *)entries, count * sizeof(void *));
	qsort((void *)git->repositories, count, sizeof(void *), compare_entries);
	for (size_t i = 0; i < count; i++) {
		Terms__Repository *entry = git->repositories[i];
		const Terms__Repository *wider = git_terms_find(git, entry->name);

		entry = join(arena, entry->name, entry, wider ?: entry, either);
		if (wider && !strcmp(wider->name, entry->name))
			git->repositories[git->n_repositories - 1] = entry;
		else if (!wider || adds_to(entry, wider))
			git->repositories[git->n_repositories++] = entry;
	}
	return git;
}

Terms__Git *meet_git(struct arena *arena, Terms__Git *a, bool a_takes_any, Terms__Git *b,
                     bool b_takes_any)
{
	Terms__Repository **entries;
	size_t count = 0;

	if (a_takes_any || b_takes_any || (!a && !b))
		return a ?: b;
	/* Terms that grant nothing still keep `requests` from carrying git's. */
	if (!a || !b)
		return git_terms_gather(arena, NULL, 0);
	entries = arena_alloc(arena, (a->n_repositories + b->n_repositories + 1) * sizeof(void *));
	for (size_t i = 0; i < a->n_repositories + b->n_repositories; i++) {
		char *name = i < a->n_repositories ? a->repositories[i]->name
		                                   : b->repositories[i - a->n_repositories]->name;
		const Terms__Repository *first = git_terms_find(a, name);
		const Terms__Repository *second = git_terms_find(b, name);

		if (first && second)
			entries[count++] = join(arena, name, first, second, common);
	}
	return git_terms_gather(arena, entries, count);
}
