/* SPDX-License-Identifier: Apache-2.0 */
/* The GPUs that a sandbox has borrowed. Without `gpu` in the policy these do nothing. */
#pragma once

#include "base/error.h"
#include "base/strings.h"

struct supervisor;

struct borrowed_gpus {
	struct borrowed_gpu *items;
	size_t count;
	struct strings addresses; /* of all the functions that the plugin is given */
};

/* Refuses a run that can have none, before anything is built for it. */
int gpus_check(struct supervisor *supervisor, struct error *err);
/* Before the machine boots. */
int gpus_borrow(struct supervisor *supervisor, struct error *err);
/* The sandbox has ended, so a run that wants its GPUs should wait for them. */
void gpus_wind_down(struct supervisor *supervisor);
/* What cannot be given back now is left to the agent. */
void gpus_give_back(struct supervisor *supervisor);
