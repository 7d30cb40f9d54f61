/* SPDX-License-Identifier: Apache-2.0 */
/* What a detached sandbox has said: the newest of it, and a count of the rest. */
#pragma once

#include <stdint.h>

#include "base/buffer.h"
#include "schemas/api.pb-c.h"

#define BACKLOG_OUTPUT_MAX (1u << 20) /* for each stream */
#define BACKLOG_NOTICES_MAX (64u << 10)

struct backlog {
	struct buffer streams[2]; /* standard output and error */
	uint64_t dropped;
	struct buffer notices;
};

/* `stream` is STDOUT_FILENO or STDERR_FILENO. */
void backlog_add(struct backlog *backlog, int stream, const void *data, size_t size);
void backlog_add_notice(struct backlog *backlog, const char *text);
/* It borrows from the backlog. */
Corpoclaw__Backlog backlog_message(struct backlog *backlog);
void backlog_free(struct backlog *backlog);
