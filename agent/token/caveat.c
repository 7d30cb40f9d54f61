/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/token/caveat.h"

#include <inttypes.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/text.h"

#define SECONDS_DIGITS_MAX 11

const char *caveat_value(const char *caveat, const char *word)
{
	return text_starts_with(caveat, word) ? caveat + strlen(word) : NULL;
}

uint64_t caveat_seconds(const char *value)
{
	size_t digits = strspn(value, "0123456789");

	return value[digits] || digits > SECONDS_DIGITS_MAX ? 0 : strtoull(value, NULL, 10);
}

char *caveat_expiry_after(uint64_t ms)
{
	return xasprintf(CAVEAT_EXPIRES "%" PRIu64,
	                 (clock_ns(CLOCK_REALTIME) / NS_PER_MS + ms + 999) / 1000);
}

const char *token_first_value(const struct token *token, const char *word)
{
	for (const char *const *caveat = token_caveats(token); *caveat; caveat++)
		if (text_starts_with(*caveat, word))
			return caveat_value(*caveat, word);
	return NULL;
}

uint64_t token_expiry(const struct token *token)
{
	uint64_t earliest = UINT64_MAX;

	for (const char *const *caveat = token_caveats(token); *caveat; caveat++) {
		const char *value = caveat_value(*caveat, CAVEAT_EXPIRES);

		if (value)
			earliest = MIN(earliest, caveat_seconds(value));
	}
	return earliest;
}
