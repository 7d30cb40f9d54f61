/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/detect/gauge.h"

#include <stdarg.h>
#include <string.h>

#include "base/clock.h"

static uint64_t slice_of(const struct gauge *gauge, uint64_t time_ns)
{
	uint64_t slice_ns = gauge->rule->window_ms * NS_PER_MS / GAUGE_SLICES;

	return slice_ns ? time_ns / slice_ns : 0;
}

uint64_t gauge_add(struct gauge *gauge, uint64_t time_ns, uint64_t amount)
{
	const size_t count = ARRAY_SIZE(gauge->slices);
	uint64_t now = slice_of(gauge, time_ns), sum = 0;

	for (uint64_t i = 1; i <= MIN(now - gauge->newest, count); i++)
		gauge->slices[(gauge->newest + i) % count] = 0;
	gauge->newest = now;
	gauge->slices[now % count] = add_or_max(gauge->slices[now % count], amount);
	for (size_t i = 0; i < count; i++)
		sum = add_or_max(sum, gauge->slices[i]);
	return sum;
}

bool gauge_is_new(struct gauge *gauge, uint64_t time_ns, const char *text)
{
	uint64_t now = slice_of(gauge, time_ns);
	size_t length = strlen(text), kept = MIN(length, (size_t)SIGN_SIZE);
	const char *key = text + length - kept; /* long paths differ at their ends */
	const json_t *counted;

	gauge->distinct = gauge->distinct ?: json_object();
	counted = json_object_get(gauge->distinct, key);
	if (counted && now - (uint64_t)json_integer_value(counted) <= GAUGE_SLICES)
		return false;
	/* Without room, a repeat counts again: a flood cannot hide what follows it. */
	if (counted || json_object_size(gauge->distinct) < GAUGE_DISTINCT_MAX)
		json_object_set_new_nocheck(gauge->distinct, key, json_integer((json_int_t)now));
	return true;
}

void gauge_keep_evidence(struct gauge *gauge, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(gauge->evidence[gauge->evidence_count++ % GAUGE_EVIDENCE].text, SIGN_SIZE, format,
	          arguments);
	va_end(arguments);
}

bool gauge_reaches(uint64_t *limit, uint64_t amount)
{
	if (amount < *limit || *limit == UINT64_MAX)
		return false;
	*limit = multiply_or_max(amount, GAUGE_ENCORE);
	return true;
}
