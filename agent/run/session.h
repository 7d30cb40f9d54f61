/* SPDX-License-Identifier: Apache-2.0 */
/* The client's side of a run: streams, signals and window size go in, the exit status comes back.
 */
#pragma once

#include "agent/api/channel.h"
#include "base/error.h"
#include "schemas/api.pb-c.h"

/* For a run or an attach, as detach_keys_parse() reads them. Without this call there are none. */
int session_use_keys(const char *keys, struct error *err);

/* Each returns the status to exit with, or an error, and fills in the request's terminal fields. */
int session_run(const char *state_dir, Corpoclaw__RunRequest *run, struct error *err);
int session_attach(const char *state_dir, Corpoclaw__AttachRequest *attach, struct error *err);
int session_exec(const char *state_dir, Corpoclaw__ExecRequest *exec, bool terminal,
                 struct error *err);
int session_wait(const char *state_dir, Corpoclaw__WaitRequest *wait, struct error *err);
/* `run --detach`: prints the sandbox's id. `terminal` gives it one though the caller has none. */
int session_start_detached(const char *state_dir, Corpoclaw__RunRequest *run, bool terminal,
                           struct error *err);
