/* SPDX-License-Identifier: Apache-2.0 */
#include "policy-compiler/words.h"

#include "base/sort.h"
#include "base/strings.h"

size_t words_settle(char **words, size_t count)
{
	return sort_unique((void *)words, count, sizeof(*words), strings_compare);
}

bool words_have(char *const *words, size_t count, const char *word)
{
	return count &&
	       bsearch((void *)&word, (void *)words, count, sizeof(*words), strings_compare);
}

size_t words_common(struct arena *arena, char **a, size_t a_count, char **b, size_t b_count,
                    char ***out)
{
	size_t count = 0;

	*out = (char **)arena_alloc(arena, a_count * sizeof(**out));
	for (size_t i = 0; i < a_count; i++)
		if (words_have(b, b_count, a[i]))
			(*out)[count++] = a[i];
	return count;
}
