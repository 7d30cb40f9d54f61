/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Looks through raw bytes, of memory or of a disk, for secrets. It never keeps one that it finds.
 */
#pragma once

#include "agent/template/sparse.h"
#include "base/buffer.h"
#include "base/strings.h"

#define SECRET_ID_LENGTH 12
#define SECRET_FINDINGS_MAX 20 /* for each file */

struct finding {
	char *kind;
	uint64_t offset; /* where it is first */
	char id[SECRET_ID_LENGTH + 1];
};

/* Zeroed, it knows no variable and allows nothing. */
struct scanner {
	struct strings allowed; /* ids */
	struct strings names, values;

	struct finding *findings;
	size_t count;

	struct buffer window; /* the last of the input, of which `judged` bytes are dealt with */
	uint64_t window_offset;
	size_t judged;
};

/* Learns what is secret in a NAME=value. */
void scanner_learn(struct scanner *scanner, const char *entry);
/* Offsets ascend, and what lies between two pieces counts as zeros. */
void scanner_feed(struct scanner *scanner, uint64_t offset, const char *data, size_t size);
/* After the last piece. */
void scanner_finish(struct scanner *scanner);
/* Forgets the findings, and is ready for another file. */
void scanner_reset(struct scanner *scanner);
int scanner_read_file(struct scanner *scanner, int fd, struct meter *meter);
void scanner_free(struct scanner *scanner);
