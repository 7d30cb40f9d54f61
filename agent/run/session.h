/* SPDX-License-Identifier: Apache-2.0 */
/* The client's side of a run: streams, signals and window size go in, the exit status comes back.
 */
#pragma once

#include "agent/api/channel.h"
#include "base/error.h"
#include "schemas/api.pb-c.h"

/* Returns the status to exit with, or an error. Fills in the request's terminal fields. */
int session_run(const char *state_dir, Corpoclaw__RunRequest *run, struct error *err);
