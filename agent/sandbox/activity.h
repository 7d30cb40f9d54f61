/* SPDX-License-Identifier: Apache-2.0 */
/* A supervisor's account of its sandbox, for `top`. Nothing is measured until somebody asks. */
#pragma once

#include "schemas/event.pb-c.h"

struct supervisor;

/* Sees each event as it is logged. The agent hears of a kill at once, for the sandbox will go. */
void activity_see(struct supervisor *supervisor, const Corpoclaw__Event *event);
/* Answers the agent. */
void activity_report(struct supervisor *supervisor);
