/* SPDX-License-Identifier: Apache-2.0 */
/* A host folder, a state directory and one run's workspace, in a private mount namespace. */
#pragma once

#include <criterion/criterion.h>

#include "agent/workspace/quarantine.h"
#include "agent/workspace/workspace.h"
#include "tests/unit/list.h"

#define BENCH "/var/tmp"
#define STATE BENCH "/state"
#define DISK BENCH "/disk" /* ext4, which every kernel can idmap */
#define HOST DISK "/project"
#define VIEW BENCH "/view"
#define USER_ID 4242
#define WORKLOAD_ID 700001

struct bench {
	struct identity user;
	struct workspace_options options;
	struct workspace *workspace;
	struct workspace_outcome outcome;
	struct error err;
	char id[16];
	char sandbox_dir[64];
	uint64_t layer_bytes;
};

extern struct bench bench;

void bench_set_up(void);
void bench_tear_down(void);
#define BENCH_SUITE(name) TestSuite(name, .init = bench_set_up, .fini = bench_tear_down)

/* Names the next run and makes its folder. bench_try_open() does so unless it has been done. */
void bench_prepare(void);
int bench_try_open(void);
void bench_open(void);
void bench_close(void);
/* Finishes and closes; returns the result. */
const char *bench_finish(enum workspace_ending ending);
/* Opens, runs the script inside and writes back. */
const char *bench_run(const char *script);
/* As the user. Returns what is still in quarantine. */
struct changes_tally bench_restore(struct restore_options options);
/* The word for why the path is in quarantine: a hold, "conflict" or "pending"; else "absent". */
const char *bench_kept(const char *path);

/* Runs `sh -e` in the folder, as that user and group. */
bool bench_shell(const char *folder, uid_t uid, const char *script);

#define CHECK_SHELL(folder, uid, script) cr_assert(bench_shell(folder, uid, script), "%s", script)
#define on_host(script) CHECK_SHELL(HOST, USER_ID, script)
#define as_root(script) CHECK_SHELL(HOST, 0, script)
#define inside(script) CHECK_SHELL(VIEW, WORKLOAD_ID, script)
#define assert_reported(text)                                                  \
	cr_assert(strstr(bench.outcome.report.data ?: "", text), "report: %s", \
	          bench.outcome.report.data ?: "")
#define assert_kept(path, why) \
	cr_assert(!strcmp(bench_kept(path), why), "%s: %s, not %s", path, bench_kept(path), why)
