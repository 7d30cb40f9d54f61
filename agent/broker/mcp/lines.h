/* SPDX-License-Identifier: Apache-2.0 */
/* Lines over a socket or a pair of pipes, without blocking. */
#pragma once

#include "agent/broker/proxy/loop.h"
#include "policy-compiler/json/text.h"

struct line_reader {
	struct buffer bytes;
	size_t taken, searched;
};

/* What read() gives: a count, 0 at the end, or -errno. */
ssize_t line_reader_fill(struct line_reader *reader, int fd);
/* The next whole line that is not blank, good until the next fill. NULL if there is none yet. */
char *line_reader_next(struct line_reader *reader, size_t *size);

static inline size_t line_reader_waiting(const struct line_reader *reader)
{
	return reader->bytes.size - reader->taken;
}

struct line_writer {
	struct buffer bytes;
	size_t written;
};

void line_writer_add(struct line_writer *writer, const json_t *message);
/* Writes what the descriptor takes. False if it never will. */
bool line_writer_flush(struct line_writer *writer, int fd);

static inline size_t line_writer_waiting(const struct line_writer *writer)
{
	return writer->bytes.size - writer->written;
}
