/* SPDX-License-Identifier: Apache-2.0 */
/* Git's framing: four hex digits that count themselves and what follows; 0000 is a flush. */
#pragma once

#include <stdbool.h>

#include "base/buffer.h"

#define PKT_SIZE_MAX 65520
#define PKT_FLUSH "0000"

struct pkt {
	const char *text; /* NULL in a flush */
	size_t size;
};

/* Returns the bytes that the first one takes, 0 if it is not whole yet, or -EBADMSG. */
int pkt_read(const char *data, size_t size, struct pkt *out);
bool pkt_starts_with(struct pkt line, const char *prefix);
/* The text has to fit in one. */
void pkt_printf(struct buffer *out, const char *format, ...) _printf_(2, 3);
/* As many as it takes, on that side band. */
void pkt_append_band(struct buffer *out, char band, const char *data, size_t size);
