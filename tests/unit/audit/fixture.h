/* SPDX-License-Identifier: Apache-2.0 */
/* A state directory for one test, and short ways to fill and read its log. */
#pragma once

#include <criterion/criterion.h>

#include "agent/audit/log.h"
#include "agent/audit/log_reader.h"
#include "base/file.h"

extern char audit_state[64];
extern struct error audit_error;

#define assert_ok(call) cr_assert_geq(call, 0, "%s: %s", #call, audit_error.message)

void audit_setup(void);
void audit_teardown(void);

struct log *audit_open_log(uint64_t segment_size);
/* A Loss event whose count is `mark`. It lasts until the next call. */
Corpoclaw__Event *audit_event(const char *sandbox, const char *tenant, uint64_t mark);
/* Adds the chain's next record to `out`, as one who rewrites a segment would. */
void audit_forge(struct chain *chain, const Corpoclaw__Event *event, struct buffer *out);
/* Adds `count` records, of three tenants in turn. */
void audit_fill_log(uint64_t count, uint64_t segment_size);

struct audit_outcome {
	int result;
	uint64_t good_records;
	uint64_t torn_size;
};

struct audit_outcome audit_verify(void);
void audit_assert_intact(uint64_t records);

/* The path lasts until the next call. */
const char *audit_segment_path(uint64_t first);
void audit_write_file(const char *path, const void *data, size_t size);
/* Makes writes fail past this file size, as on a full disk. */
void audit_limit_file_size(uint64_t size);
