/* SPDX-License-Identifier: Apache-2.0 */
/* A message's header fields. Letter case in a name is kept, and never matters. */
#pragma once

#include <stdbool.h>

#include "base/buffer.h"
#include "base/strings.h"

struct header {
	const char *name;
	const char *value;
};

/* A zeroed struct is empty. */
struct headers {
	struct header *items;
	size_t count;
	struct strings owned;
};

/* NULL if it is absent; of a repeated one, the values joined by ", ". */
const char *headers_get(const struct headers *headers, const char *name);
/* Copies both. NULL removes it. A control character in the value becomes a space. */
void headers_set(struct headers *headers, const char *name, const char *value);
/* Whether the list in that header has this word. */
bool headers_have_word(const struct headers *headers, const char *name, const char *word);
/* Removes those that are about one connection, and the framing. */
void headers_drop_hop_by_hop(struct headers *headers);
void headers_write(const struct headers *headers, struct buffer *out);
void header_write(struct buffer *out, const char *name, const char *value);
void headers_free(struct headers *headers);
