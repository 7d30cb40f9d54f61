/* SPDX-License-Identifier: Apache-2.0 */
/*
 * A rule's `broker.git`. Repositories, refs and push options are named by patterns, in which a last
 * `*` stands for any rest.
 */
#pragma once

#include "policy-compiler/terms.h"

#define GIT_NAME_MAX 255 /* of a repository */
#define GIT_REF_MAX 1024
#define GIT_LIST_MAX 256
#define GIT_PATTERNS_MAX 1024 /* of one rule */

enum ref_right {
	REF_REFUSED,
	REF_MARKED, /* any change waits for approval */
	REF_GRANTED,
};

/* By the rules of `git check-ref-format`, and under refs/. */
bool git_ref_is_valid(const char *ref);
/* A repository's one spelling: in lower case, without `.git`. False if that is no name of one. */
bool git_repository_spell(const char *name, size_t length, char out[GIT_NAME_MAX + 1]);

/* The entry that decides about a repository, or about all of a pattern. NULL: not even a fetch. */
const Terms__Repository *git_terms_find(const Terms__Git *git, const char *repository);
enum ref_right git_ref_right(const Terms__Repository *entry, const char *ref);
bool git_option_is_listed(const Terms__Repository *entry, const char *option);

/* read_git.c. NULL for an absent key. */
Terms__Git *draft_read_git(struct draft *draft, const struct node *node);

/* meet_git.c. The canonical form of entries that are in any order, and may overlap. */
Terms__Git *git_terms_gather(struct arena *arena, Terms__Repository *const *entries, size_t count);
/* `any` says that a side takes every request, git's among them. NULL if neither has git terms. */
Terms__Git *meet_git(struct arena *arena, Terms__Git *a, bool a_takes_any, Terms__Git *b,
                     bool b_takes_any);
/* Whether the pattern `wide` takes all that `narrow`, a pattern or a name, does. */
bool git_pattern_covers(const char *wide, const char *narrow);
