/* SPDX-License-Identifier: Apache-2.0 */
/* A helper that the agent keeps running: it is started again, with back-off, when it dies. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "agent/api/channel.h"
#include "agent/daemon/watch.h"

struct child {
	struct watch watch;
	struct channel channel; /* whose end is the child's end */
	int pidfd;              /* the agent reaps any child, so a pid could be another's by now */
	unsigned int failures;
	uint64_t started_at;
	uint64_t due_at; /* to be killed if it runs, else to be started; 0 for neither */
};

#define CHILD_INIT(on_ready) { .watch.ready = (on_ready), .channel = CHANNEL_INIT, .pidfd = -1 }

/* It gets a socket of that type as descriptor 3, and `fd` as 4. A failure counts as its death. */
int child_start(struct daemon *daemon, struct child *child, const char *path,
                const char *const *argv, int socket_type, int fd);
/* Kills it if need be, and sets the time for the next. */
void child_end(struct daemon *daemon, struct child *child);

/*
 * As fork(), for one piece of work. The child has that name, keeps no descriptor but `fd`, and dies
 * with the agent.
 */
pid_t child_fork(const char *name, int fd);

static inline bool child_is_running(const struct child *child)
{
	return child->channel.fd >= 0;
}
