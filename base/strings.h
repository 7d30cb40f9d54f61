/* SPDX-License-Identifier: Apache-2.0 */
/* A growing, NULL-terminated list of strings that it owns. A zeroed struct is empty. */
#pragma once

#include <stddef.h>

struct strings {
	char **items;
	size_t count;
};

/* Takes `text`. */
void strings_add(struct strings *strings, char *text);
/* Never NULL. */
const char *const *strings_list(const struct strings *strings);
void strings_free(struct strings *strings);
