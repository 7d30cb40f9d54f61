/* SPDX-License-Identifier: Apache-2.0 */
/* The one process that init starts. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "plugins/init/launch.h"

/* Forks it as a job of its own, in front on `terminal` unless that is NULL. Returns its pid. */
pid_t command_start(const struct launch *launch, const char *terminal);
void command_signal(pid_t command, int number);
/*
 * Reaps every child that has ended. Gives the command's status as a shell would, or -EAGAIN. With
 * `resume` a command that Ctrl-Z stopped goes on, since there is no shell above it to say `fg`.
 */
int command_reap(pid_t command, bool resume);
