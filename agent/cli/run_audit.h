/* SPDX-License-Identifier: Apache-2.0 */
/* `run --audit`: a run to learn a policy from. */
#pragma once

#include "schemas/api.pb-c.h"

/* Adds audit mode to the policy, and gives the run a task to be found by if it has none. */
void run_audit_prepare(Corpoclaw__RunRequest *request, Corpoclaw__PolicyInput *input);
/* Prints the command that learns from the run. */
void run_audit_say_next(const Corpoclaw__RunRequest *request);
