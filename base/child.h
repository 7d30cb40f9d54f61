/* SPDX-License-Identifier: Apache-2.0 */
/* What a forked child does so that the program it executes inherits only what it is meant to. */
#pragma once

#include <fcntl.h>
#include <signal.h>

#include "base/alloc.h"
#include "base/cleanup.h"

/* Makes fds[N] descriptor first + N. It leaves copies above those, which close on exec. */
static inline int child_place_fds(const int *fds, int count, int first)
{
	_cleanup_free_ int *copies = xcalloc(count, sizeof(*copies));

	/* One may stand where another belongs. */
	for (int i = 0; i < count; i++) {
		copies[i] = fcntl(fds[i], F_DUPFD_CLOEXEC, first + count);
		if (copies[i] < 0)
			return -errno;
	}
	for (int i = 0; i < count; i++)
		if (dup2(copies[i], first + i) < 0)
			return -errno;
	return 0;
}

/* Makes fds[N] descriptor N, and closes all others. */
static inline int child_replace_fds(const int *fds, int count)
{
	return child_place_fds(fds, count, 0) ?: (close_range(count, ~0U, 0) < 0 ? -errno : 0);
}

static inline void child_unblock_signals(void)
{
	sigset_t none;

	sigemptyset(&none);
	sigprocmask(SIG_SETMASK, &none, NULL);
}

/* None stays ignored or blocked. */
static inline void child_reset_signals(void)
{
	for (int number = 1; number < NSIG; number++)
		signal(number, SIG_DFL);
	child_unblock_signals();
}
