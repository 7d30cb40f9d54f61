/* SPDX-License-Identifier: Apache-2.0 */
/* A process that init starts. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "wire/launch.h"

enum {
	STATUS_OUR_FAULT = 125,
	STATUS_CANNOT_RUN = 126,
	STATUS_NOT_FOUND = 127,
	STATUS_SIGNAL_BASE = 128,
};

/* Returns a descriptor for command_reap(). Blocks every signal, so that none disturbs init. */
int command_watch_children(void);
/* Forks it as a job of its own, in front on `terminal` unless that is NULL. Returns its pid. */
pid_t command_start(const struct launch *launch, const char *terminal);
void command_signal(pid_t command, int number);
/*
 * Reaps every child that has ended. Gives the command's status as a shell would, or -EAGAIN. With
 * `resume` a command that Ctrl-Z stopped goes on, since there is no shell above it to say `fg`.
 * `other`, unless it is NULL, hears of the other children.
 */
int command_reap(int children, pid_t command, bool resume, void (*other)(pid_t pid, int status));
