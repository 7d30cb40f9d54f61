/* SPDX-License-Identifier: Apache-2.0 */
/* Asking SPIRE for a new intermediate. Another program does that, so that nobody has to wait. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "base/error.h"
#include "schemas/identity.pb-c.h"

#define SPIRE_PROGRAM "corpoclaw-spire"
#define SPIRE_PATIENCE_MS 10000 /* for each of SPIRE's two answers */

/* A zeroed struct is idle. */
struct renewal {
	pid_t pid;
	int report_fd;
};

/* The program leaves an intermediate alone that is not yet ageing. */
int renewal_start(struct renewal *renewal, const Corpoclaw__IdentitySettings *settings,
                  const char *state_dir, struct error *err);
/* Waits that long at most. False if none is under way. */
bool renewal_has_ended(const struct renewal *renewal, int patience_ms);
/* Waits that long for one under way, and gives up on it if it has not ended. */
int renewal_finish(struct renewal *renewal, int patience_ms, struct error *err);
