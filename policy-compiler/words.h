/* SPDX-License-Identifier: Apache-2.0 */
/* Sets of strings, as the repeated fields of terms hold them: sorted, and with no repeats. */
#pragma once

#include <stdbool.h>

#include "policy-compiler/arena.h"

/* Sorts, drops repeats, and returns how many are left. */
size_t words_settle(char **words, size_t count);
bool words_have(char *const *words, size_t count, const char *word);
/* Those that both settled lists have. Returns their number. */
size_t words_common(struct arena *arena, char **a, size_t a_count, char **b, size_t b_count,
                    char ***out);
