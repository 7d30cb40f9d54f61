/* SPDX-License-Identifier: Apache-2.0 */
/* A question as a person reads it. */
#pragma once

#include "base/buffer.h"
#include "schemas/event.pb-c.h"

/* All of the workload's words, escaped, in lines of at most 80 columns that begin with "  | ". */
void approval_quote(struct buffer *out, const void *words, size_t size);
/* The event is an `approval`. Our own words come before the workload's, and again after them. */
void approval_show(struct buffer *out, const Corpoclaw__Event *event);
