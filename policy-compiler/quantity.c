/* SPDX-License-Identifier: Apache-2.0 */
/* Numbers, with units and without. */
#include <ctype.h>
#include <inttypes.h>
#include <string.h>

#include "policy-compiler/values.h"

#define QUANTITY_MAX (UINT64_C(1) << 60)
#define NUMBER_DIGITS_MAX 19
#define SIZE_MIN (UINT64_C(1) << 20)
#define MILLICPUS_MIN 10 /* cpu.max takes no quota under 1 ms in 100 */
#define MILLICPUS_MAX 8192000
#define DAY_MS UINT64_C(86400000)
#define DURATION_DAYS_MAX 3650

struct unit {
	const char *spellings; /* lower case, each between spaces */
	uint64_t factor;
};

static uint64_t take_unit(const char **text, const struct unit *units)
{
	char word[16] = " ";
	size_t length = 1;

	*text += strspn(*text, " ");
	while (isalpha((unsigned char)**text) && length < sizeof(word) - 2)
		word[length++] = (char)tolower((unsigned char)*(*text)++);
	word[length] = ' ';
	*text += strspn(*text, " ");
	while (units->spellings && !strstr(units->spellings, word))
		units++;
	return units->factor;
}

/* A decimal number times its unit, rounded down. A spelling of two spaces is "no unit". */
static bool take_quantity(const char **text, const struct unit *units, uint64_t *out)
{
	unsigned __int128 value = 0;
	uint64_t divisor = 1, factor;
	bool fraction = false;
	int digits = 0;

	for (; isdigit((unsigned char)**text) || (**text == '.' && !fraction); (*text)++) {
		if (**text == '.') {
			fraction = true;
			continue;
		}
		if (++digits > NUMBER_DIGITS_MAX)
			return false;
		value = value * 10 + (**text - '0');
		divisor *= fraction ? 10 : 1;
	}
	factor = take_unit(text, units);
	value = value * factor / divisor;
	*out = value;
	return digits && factor && value <= QUANTITY_MAX;
}

static bool parse_quantity(const char *text, const struct unit *units, uint64_t *out)
{
	return take_quantity(&text, units, out) && !*text;
}

int policy_parse_budget(const char *text, uint64_t *bytes, struct error *err)
{
	static const struct unit units[] = {
		{ "  b ", 1 },
		{ " k kb ki kib ", UINT64_C(1) << 10 },
		{ " m mb mi mib ", UINT64_C(1) << 20 },
		{ " g gb gi gib ", UINT64_C(1) << 30 },
		{ " t tb ti tib ", UINT64_C(1) << 40 },
		{},
	};

	if (!parse_quantity(text, units, bytes) || !*bytes)
		return error_set(err, EINVAL,
		                 "'%.80s' is not a size; write one like 512MiB or 4GiB", text);
	return 0;
}

int policy_parse_size(const char *text, uint64_t *bytes, struct error *err)
{
	int r = policy_parse_budget(text, bytes, err);

	if (r < 0)
		return r;
	if (*bytes < SIZE_MIN)
		return error_set(err, EINVAL,
		                 "'%.80s' is less than 1MiB; a number without a unit counts bytes",
		                 text);
	return 0;
}

int policy_parse_duration(const char *text, uint64_t *ms, struct error *err)
{
	static const struct unit units[] = {
		{ " ms ", 1 },
		{ " s sec second seconds ", 1000 },
		{ " m min minute minutes ", 60000 },
		{ " h hr hour hours ", 3600000 },
		{ " d day days ", DAY_MS },
		{},
	};
	uint64_t part;

	*ms = 0;
	for (const char *next = text; *next && *ms <= QUANTITY_MAX; *ms += part)
		if (!take_quantity(&next, units, &part))
			return error_set(
				err, EINVAL,
				"'%.80s' is not a duration; give a unit, as in 90s, 30m or 1h30m",
				text);
	if (!*ms || *ms > DURATION_DAYS_MAX * DAY_MS)
		return error_set(err, EINVAL, "'%.80s' is out of range; a time limit is 1ms to %dd",
		                 text, DURATION_DAYS_MAX);
	return 0;
}

int policy_parse_cpus(const char *text, uint64_t *millicpus, struct error *err)
{
	static const struct unit units[] = { { "  ", 1000 }, { " m ", 1 }, {} };

	if (!parse_quantity(text, units, millicpus) || *millicpus < MILLICPUS_MIN ||
	    *millicpus > MILLICPUS_MAX)
		return error_set(
			err, EINVAL,
			"'%.80s' is not a number of CPUs from 0.01 to %d; write one like 2, 0.5 "
			"or 500m",
			text, MILLICPUS_MAX / 1000);
	return 0;
}

int policy_parse_count(const char *text, uint64_t least, uint64_t most, uint64_t *out,
                       struct error *err)
{
	const char *rest = text + strspn(text, DIGITS);

	*out = strtoull(text, NULL, 10);
	if (rest == text || (*rest && strcmp(rest, ".0") != 0) || *out < least || *out > most)
		return error_set(err, EINVAL,
		                 "'%.80s' is not a whole number from %" PRIu64 " to %" PRIu64, text,
		                 least, most);
	return 0;
}
