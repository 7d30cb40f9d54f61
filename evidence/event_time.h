/* SPDX-License-Identifier: Apache-2.0 */
/* Times as people write them. Ours count nanoseconds since the Unix epoch. */
#pragma once

#include <stdint.h>

struct time_text {
	char text[48];
};

/* RFC 3339 in UTC, with 0 to 9 `decimals`. */
struct time_text event_time_format(uint64_t time_ns, int decimals);

/*
 * Reads RFC 3339; the same without zone, seconds or time of day, as local time; or an age such as
 * 10m or 1h30m. Times outside our range become its nearer end. -EINVAL for anything else.
 */
int event_time_parse(const char *text, uint64_t now_ns, uint64_t *time_ns);
