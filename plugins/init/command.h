/* SPDX-License-Identifier: Apache-2.0 */
/* The one process that init starts. */
#pragma once

#include <sys/types.h>

#include "plugins/init/launch.h"

/* Forks it as the leader of a new session, on `terminal` unless that is -1. Returns its pid. */
pid_t command_start(const struct launch *launch, int terminal);
void command_signal(pid_t command, int number);
/* Reaps every child that has ended. Gives the command's status as a shell would, or -EAGAIN. */
int command_reap(pid_t command);
