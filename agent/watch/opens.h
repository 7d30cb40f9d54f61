/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Holding up a sandbox's opens with fanotify. The marks are on the mounts that the runtime has made
 * for this sandbox, so no other process ever waits on them.
 */
#pragma once

#include <limits.h>

#include "agent/watch/watched.h"

struct opens {
	int fd;
	int keeper; /* a pidfd, or negative */
	char *root; /* how the kernel names the sandbox's root to us */
};

struct waiting_open {
	int fd;
	pid_t thread;
	char path[PATH_MAX]; /* as the sandbox names it; empty if that is too long */
};

int opens_open(struct opens *opens);
/*
 * Waits for a process in the cgroup to enter the root, and marks its mounts. -ESRCH if the cgroup
 * empties first.
 */
int opens_mark(struct opens *opens, const struct watched *watched, const char *cgroup);
/* -EAGAIN when none waits. */
int opens_next(const struct opens *opens, struct waiting_open *out);
/* Later opens of that file need not wait. */
void opens_forget(const struct opens *opens, const struct waiting_open *open);
int opens_answer(const struct opens *opens, struct waiting_open *open, bool allow);
void opens_close(struct opens *opens);

/* keeper.c: from now until the cgroup is empty, the watch outlives this process. */
int opens_keep(struct opens *opens, const char *cgroup);

/* opener.c: of a thread that waits in an open. */
/* False only if it is known to be for writing alone, or with `by_gofer` to be a mere lookup. */
bool opener_may_read(pid_t thread, bool by_gofer);
struct process_info opener_process(pid_t thread);
