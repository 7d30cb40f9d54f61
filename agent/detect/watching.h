/* SPDX-License-Identifier: Apache-2.0 */
/* What the detectors need to know of a sandbox's files, gathered and logged. */
#pragma once

#include "agent/watch/deletions.h"
#include "agent/watch/opens.h"

struct supervisor;

struct watching {
	int poll_fd; /* over the opens, the deletions and the timer; or negative */
	int timer_fd;
	struct watched watched;
	struct opens opens;
	struct deletions deletions;
	struct error no_deletions; /* why they are not counted */
	bool hooked;               /* BPF LSM has the labelled and the planted files */
	struct string_map logged;  /* paths, to the watches that they were logged for */
	size_t logged_count;
};

#define WATCHING_INIT         \
	{ .poll_fd = -1,      \
	  .timer_fd = -1,     \
	  .watched.root = -1, \
	  .opens.fd = -1,     \
	  .opens.keeper = -1, \
	  .deletions = DELETIONS_INIT }

/* An open that was let through, or under BPF LSM a rename or a link. */
struct watched_access {
	unsigned int watches;
	const char *path;
	bool moved;
	const struct process_info *process; /* NULL where a file server has acted for it */
};

/* watching_start.c */
/* Once the root is whole and the honeytokens are planted. */
int watching_prepare(struct supervisor *supervisor, struct error *err);
/* Once the runtime is under way, and before it may start the command. Names the mechanisms. */
int watching_start(struct supervisor *supervisor, struct error *err);
/* Refuses what needs a run, and names what is missing. */
int watching_settle_for_pod(struct supervisor *supervisor, struct error *err);

/* watching.c */
int watching_serve(struct supervisor *supervisor, struct error *err);
/* Takes a record from the ring if it is a watched file's or a labelled flow's. */
bool watching_take_report(struct supervisor *supervisor, const struct kernel_report *report);
/* Once no process is left: logs what is pending, and lets go of the sandbox's files. */
void watching_finish(struct supervisor *supervisor);
/* "cat (pid 7) read /home/a/x", unescaped. */
void watched_access_describe(const struct watched_access *access, struct buffer *out);
