/* SPDX-License-Identifier: Apache-2.0 */
/* Writing YAML that is all printable ASCII, so that no text can leave its comment or value. */
#pragma once

#include <inttypes.h>

#include "agent/author/study.h"
#include "policy-compiler/spell.h"

#define COUNTED(count, noun) (uint64_t)(count), (noun), (count) == 1 ? "" : "s"
#define AS_COUNTED "%" PRIu64 " %s%s"

struct study_writer {
	const struct study *study;
	struct buffer *out;
	size_t risks;
};

void writer_comment(struct study_writer *writer, int indent, const char *format, ...)
	_printf_(3, 4);
void writer_flag(struct study_writer *writer, const char *risk);
/* Writes the needs from `first` on that differ only in ports, and returns where they end. */
const struct need *writer_rule(struct study_writer *writer, const struct need *first,
                               const struct need *end);
/* The name's requests, one a line after the margin. */
void writer_patterns(struct study_writer *writer, const char *name, const char *margin);

uint64_t table_count(const json_t *table, const char *key);
