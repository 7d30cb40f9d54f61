/* SPDX-License-Identifier: Apache-2.0 */
/* Regular expressions, as near to ECMAScript's as PCRE2 comes, with a bound on a search's work. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "base/cleanup.h"
#include "base/error.h"

#define PATTERN_SIZE_MAX 4096

struct pattern;

struct match {
	size_t start, end;
};

struct pattern *pattern_compile(const char *text, size_t size, struct error *err);
void pattern_free(struct pattern *pattern);
DEFINE_CLEANUP(struct pattern *, pattern_free)

/*
 * 1 or 0, or -E2BIG once `steps` is spent. The text is valid UTF-8. With `next`, finds the first
 * match after that one that is not empty; a zeroed one starts the search.
 */
int pattern_search(struct pattern *pattern, const char *text, size_t size, struct match *next,
                   int64_t *steps);
