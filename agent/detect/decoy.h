/* SPDX-License-Identifier: Apache-2.0 */
/* Made-up credentials that look like the real ones of their name, and open nothing anywhere. */
#pragma once

#include <stdbool.h>

#include "base/buffer.h"
#include "base/strings.h"

#define DECOY_CORE 16 /* so many random characters, at least, end each value */

struct decoy {
	struct buffer text;    /* the file's contents, or the variable's value */
	struct strings values; /* the secrets in it */
	char *host;            /* the only one that the file gives them for, or NULL */
};

void decoy_for_file(const char *path, struct decoy *out);
void decoy_for_variable(const char *name, struct decoy *out);
void decoy_free(struct decoy *decoy);

/* Adds what gives the value away in a text: its end as it is, in hex, and in base64. */
void decoy_list_needles(const char *value, struct strings *out);
/* With `is_name`, the text is a host's name: it has lost its letter case, and dots may split it. */
bool decoy_shows_in(const char *needle, const char *text, size_t size, bool is_name);
