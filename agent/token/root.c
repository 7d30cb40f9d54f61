/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/token/root.h"

#include <inttypes.h>

#include "agent/sandbox/supervisor.h"
#include "agent/token/caveat.h"
#include "base/alloc.h"
#include "base/clock.h"

#define DEFAULT_LIFETIME_MS (UINT64_C(24) * 3600 * 1000)

char *token_issue_root(struct supervisor *supervisor, const uint8_t key[TOKEN_KEY_SIZE])
{
	uint64_t lifetime_ms = supervisor->policy->limits.time_ms ?: DEFAULT_LIFETIME_MS;
	uint64_t expiry = (clock_ns(CLOCK_REALTIME) / NS_PER_MS + lifetime_ms) / 1000 + 1;
	_cleanup_(strings_free) struct strings caveats = {};

	strings_add(&caveats, xasprintf(CAVEAT_SANDBOX "%s", supervisor->info.sandbox));
	strings_add(&caveats, xasprintf(CAVEAT_TASK "%s", supervisor->info.task));
	strings_add(&caveats, xasprintf(CAVEAT_EXPIRES "%" PRIu64, expiry));
	return token_mint(key, strings_list(&caveats));
}
