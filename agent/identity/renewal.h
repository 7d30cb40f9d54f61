/* SPDX-License-Identifier: Apache-2.0 */
/* Asking SPIRE for a new intermediate. Another program does that, so that nobody has to wait. */
#pragma once

#include "agent/identity/authority.h"

#define SPIRE_PROGRAM "corpoclaw-spire"
#define SPIRE_PATIENCE_MS 10000 /* for each of SPIRE's two answers */

/* A zeroed struct is idle. */
struct renewal {
	pid_t pid;
	int report_fd;
};

/*
 * As authority_open(), but renews SPIRE's when that is ageing. It waits for SPIRE, that long at
 * most, only if there is no signer; -EINPROGRESS if it was not enough. `trouble` gets the reason if
 * a renewal has failed since the last call, and is otherwise left alone.
 */
int renewal_open_authority(struct renewal *renewal, struct authority_place *place, int patience_ms,
                           Corpoclaw__Authority **out, struct error *trouble, struct error *err);
/* Waits that long for one under way, and gives up on it if it has not ended. */
int renewal_finish(struct renewal *renewal, int patience_ms, struct error *err);
