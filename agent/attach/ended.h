/* SPDX-License-Identifier: Apache-2.0 */
/* STATE/ended/UID-ID: how a sandbox ended that had been detached, kept for `attach` and `wait`. */
#pragma once

#include <sys/types.h>

#include "schemas/supervisor.pb-c.h"

#define ENDED_KEPT_SECONDS (24 * 3600)
#define ENDED_KEPT_EACH 64 /* for each owner */

int ended_write(const char *state_dir, Corpoclaw__EndedRun *run);
/*
 * How many of those that `caller` may see have an id with that start. If it is one, the caller
 * frees *out with message_free().
 */
size_t ended_find(const char *state_dir, uid_t caller, const char *start,
                  Corpoclaw__EndedRun **out);
/* Removes those that are too old, or too many. */
void ended_prune(const char *state_dir);
