/* SPDX-License-Identifier: Apache-2.0 */
/* When a secret is fetched again, on the host and in an enclave alike. */
#pragma once

#include <stdbool.h>

#include "base/clock.h"
#include "base/macro.h"
#include "schemas/secret.pb-c.h"

#define SECRET_FILE_REFRESH_MS 15000
#define SECRET_SOONEST_MS 200    /* however short a lease is */
#define SECRET_FAILURES_LOGGED 8 /* in a row; after those, one in as many */
/* A file that is being replaced may be missing or empty for a moment. */
#define SECRET_FILE_FAILURES_BORNE 4
#define SECRET_NEVER UINT64_MAX

static inline uint64_t secret_life_left_ns(uint64_t expires_ns)
{
	uint64_t now = clock_ns(CLOCK_REALTIME);

	return expires_ns - MIN(expires_ns, now);
}

/* After a fetch that has succeeded, on CLOCK_BOOTTIME. */
static inline uint64_t secret_next_fetch_ns(const Corpoclaw__SecretSource *source,
                                            uint64_t expires_ns)
{
	uint64_t every_ms = source->refresh_ms ?: *source->file ? SECRET_FILE_REFRESH_MS : 0;
	uint64_t wait_ns = every_ms ? every_ms * NS_PER_MS : SECRET_NEVER;

	/* The last third of its life is for trying again. */
	if (expires_ns)
		wait_ns = MIN(wait_ns, MAX(secret_life_left_ns(expires_ns) / 3 * 2,
		                           SECRET_SOONEST_MS * NS_PER_MS));
	return wait_ns == SECRET_NEVER ? SECRET_NEVER : clock_ns(CLOCK_BOOTTIME) + wait_ns;
}

static inline bool secret_failure_is_logged(unsigned int in_a_row)
{
	return in_a_row <= SECRET_FAILURES_LOGGED || in_a_row % SECRET_FAILURES_LOGGED == 0;
}
