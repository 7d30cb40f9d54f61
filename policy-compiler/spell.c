/* SPDX-License-Identifier: Apache-2.0 */
#include "policy-compiler/spell.h"

#include <inttypes.h>
#include <string.h>

void spell_place(const struct policy_place *place, struct buffer *out)
{
	if (place->file)
		buffer_printf(out, " (%s:%u)", place->file, place->line);
}

void spell_plain(struct buffer *out, const char *text)
{
	buffer_extend(out, 0);
	for (const unsigned char *at = (const unsigned char *)text; *at; at++) {
		if (*at < ' ' || *at > '~')
			buffer_printf(out, "\\x%02x", *at);
		else
			buffer_append(out, at, 1);
	}
}

void spell_quoted(struct buffer *out, const char *text)
{
	buffer_printf(out, "\"");
	for (const unsigned char *at = (const unsigned char *)text; *at;) {
		uint32_t code = *at++;

		if (code >= 0xc0 && code < 0xf8) {
			code &= 0xffu >> __builtin_clz(~code << 24);
			while ((*at & 0xc0) == 0x80)
				code = code << 6 | (*at++ & 0x3f);
		}
		if (code < ' ' || code > '~')
			buffer_printf(out, code > 0xffff ? "\\U%08x" : "\\u%04x", code);
		else
			buffer_printf(out, "%s%c", code == '"' || code == '\\' ? "\\" : "",
			              (int)code);
	}
	buffer_printf(out, "\"");
}

void spell_name(struct buffer *out, const char *name)
{
	buffer_printf(out, strchr(name, '.') ? "%s" : "\"%s\"", name);
}

struct unit {
	uint64_t size;
	const char *name;
};

/* The list ends with the unit of size 1. */
static struct amount amount_in(uint64_t number, const struct unit *unit)
{
	struct amount amount;

	while (number % unit->size)
		unit++;
	snprintf(amount.text, sizeof(amount.text), "%" PRIu64 "%s", number / unit->size,
	         unit->name);
	return amount;
}

struct amount amount_of_bytes(uint64_t bytes)
{
	return amount_in(bytes, (struct unit[]){ { 1 << 30, "GiB" },
	                                         { 1 << 20, "MiB" },
	                                         { 1 << 10, "KiB" },
	                                         { 1, " bytes" } });
}

struct amount amount_of_budget(uint64_t bytes)
{
	return amount_in(bytes, (struct unit[]){ { UINT64_C(1) << 40, "TiB" },
	                                         { 1 << 30, "GiB" },
	                                         { 1 << 20, "MiB" },
	                                         { 1 << 10, "KiB" },
	                                         { 1, "B" } });
}

struct amount amount_of_time(uint64_t ms)
{
	return amount_in(
		ms,
		(struct unit[]){ { 3600000, "h" }, { 60000, "m" }, { 1000, "s" }, { 1, "ms" } });
}

struct amount amount_of_processors(uint64_t thousandths)
{
	return amount_in(thousandths, (struct unit[]){ { 1000, "" }, { 1, "m" } });
}

struct amount amount_of_things(uint64_t count)
{
	return amount_in(count, &(struct unit){ 1, "" });
}
