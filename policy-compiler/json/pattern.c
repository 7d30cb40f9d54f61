/* SPDX-License-Identifier: Apache-2.0 */
#include "policy-compiler/json/pattern.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include "base/alloc.h"

#define HEAP_MAX_KIB 32768
#define BYTES_A_STEP 8

struct pattern {
	pcre2_code *code;
	pcre2_match_data *found;
	pcre2_match_context *limits;
	int64_t *steps;
	size_t position;
};

/*
 * PCRE2's own limit starts afresh at each place in the text, and counts a run of `a*` as one. This
 * is called before every item of the pattern, and charges for the distance too.
 */
static int charge(pcre2_callout_block *block, void *context)
{
	struct pattern *pattern = context;
	size_t now = block->current_position;
	size_t distance = MAX(now, pattern->position) - MIN(now, pattern->position);

	pattern->position = now;
	*pattern->steps -= 1 + (int64_t)(distance / BYTES_A_STEP);
	return *pattern->steps < 0 ? PCRE2_ERROR_CALLOUT : 0;
}

struct pattern *pattern_compile(const char *text, size_t size, struct error *err)
{
	const uint32_t options = PCRE2_UTF | PCRE2_DOLLAR_ENDONLY | PCRE2_ALT_BSUX |
	                         PCRE2_ALLOW_EMPTY_CLASS | PCRE2_MATCH_UNSET_BACKREF |
	                         PCRE2_NEVER_BACKSLASH_C | PCRE2_AUTO_CALLOUT;
	_cleanup_(pattern_freep) struct pattern *pattern = xcalloc(1, sizeof(*pattern));
	pcre2_compile_context *dialect;
	PCRE2_UCHAR why[128];
	size_t offset;
	int code;

	if (size > PATTERN_SIZE_MAX) {
		error_format(err, 0, "a regular expression has at most %d bytes", PATTERN_SIZE_MAX);
		return NULL;
	}
	dialect = pcre2_compile_context_create(NULL);
	pattern->found = pcre2_match_data_create(1, NULL);
	pattern->limits = pcre2_match_context_create(NULL);
	if (!dialect || !pattern->found || !pattern->limits)
		abort();
	pcre2_set_newline(dialect, PCRE2_NEWLINE_ANYCRLF);
	pattern->code = pcre2_compile((PCRE2_SPTR)text, size, options, &code, &offset, dialect);
	pcre2_compile_context_free(dialect);
	if (!pattern->code) {
		pcre2_get_error_message(code, why, sizeof(why));
		error_format(err, 0, "'%.80s' is no regular expression: %s, at byte %zu", text, why,
		             offset);
		return NULL;
	}
	pcre2_set_heap_limit(pattern->limits, HEAP_MAX_KIB);
	pcre2_set_callout(pattern->limits, charge, pattern);
	return TAKE_PTR(pattern);
}

void pattern_free(struct pattern *pattern)
{
	pcre2_code_free(pattern->code);
	pcre2_match_data_free(pattern->found);
	pcre2_match_context_free(pattern->limits);
	free(pattern);
}

int pattern_search(struct pattern *pattern, const char *text, size_t size, struct match *next,
                   int64_t *steps)
{
	const size_t *found = pcre2_get_ovector_pointer(pattern->found);
	size_t from = next ? next->end : 0;
	int r;

	pattern->steps = steps;
	pattern->position = from;
	r = pcre2_match(pattern->code, (PCRE2_SPTR)text, size, from,
	                PCRE2_NO_UTF_CHECK | (next ? PCRE2_NOTEMPTY : 0), pattern->found,
	                pattern->limits);
	if (r == PCRE2_ERROR_NOMATCH) {
		*steps -= (int64_t)((size - from) / BYTES_A_STEP);
		return 0;
	}
	if (r < 0 || (next && found[1] <= from))
		return -E2BIG;
	if (next)
		*next = (struct match){ MAX(found[0], from), found[1] };
	return 1;
}
