/* SPDX-License-Identifier: Apache-2.0 */
/* A supervisor's clients that run a further command in its sandbox. */
#pragma once

#include "agent/api/channel.h"
#include "base/error.h"
#include "schemas/supervisor.pb-c.h"

struct supervisor;

/* Takes the caller's connection if it succeeds. */
int execs_add(struct supervisor *supervisor, struct channel *caller, const Corpoclaw__Visit *visit,
              struct error *err);
/* Starts those that had to wait for the runtime. */
void execs_start_waiting(struct supervisor *supervisor);
/* -1 until the first. */
int execs_poll_fd(void);
void execs_serve(struct supervisor *supervisor);
void execs_tell(const Corpoclaw__Reply *notice);
/* The sandbox has ended so, and with it the commands that still ran. */
void execs_end(struct supervisor *supervisor, const Corpoclaw__RunEnded *ended);
