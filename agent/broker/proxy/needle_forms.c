/* SPDX-License-Identifier: Apache-2.0 */
#include <ctype.h>
#include <string.h>

#include "agent/broker/proxy/needles.h"
#include "evidence/base64.h"

#define FORM_SIZE_MIN 8 /* a shorter one would turn up by chance */

static void add_form(struct needles *needles, const char *text, size_t size, uint32_t label)
{
	if (size >= FORM_SIZE_MIN)
		needles_add(needles, text, size, label);
}

/* The characters that do not depend on what stands before and after it. */
static void add_base64(struct needles *needles, const void *text, size_t size, size_t offset,
                       uint32_t label)
{
	_cleanup_buffer_ struct buffer plain = {}, coded = {}, for_urls = {};
	size_t first = (offset * 8 + 5) / 6, end = (offset + size) * 8 / 6;

	buffer_append(&plain, "\0", offset);
	buffer_append(&plain, text, size);
	base64_encode(&coded, plain.data, plain.size);
	add_form(needles, coded.data + first, end - first, label);
	base64url_encode(&for_urls, plain.data, plain.size);
	add_form(needles, for_urls.data + first, end - first, label);
}

struct escaping {
	const char *prefix;
	const char *spared; /* besides letters and digits; NULL spares nothing at all */
	bool upper_case;
};

static void add_escaped(struct needles *needles, const uint8_t *text, size_t size,
                        const struct escaping *way, uint32_t label)
{
	_cleanup_buffer_ struct buffer form = {};

	for (size_t i = 0; i < size; i++)
		if (way->spared && (isalnum(text[i]) || strchr(way->spared, text[i])))
			buffer_append(&form, &text[i], 1);
		else
			buffer_printf(&form, way->upper_case ? "%s%02X" : "%s%02x", way->prefix,
			              text[i]);
	add_form(needles, form.data, form.size, label);
}

static void add_backslashed(struct needles *needles, const char *text, size_t size,
                            const char *special, uint32_t label)
{
	_cleanup_buffer_ struct buffer form = {};

	for (size_t i = 0; i < size; i++)
		buffer_printf(&form, "%s%c", strchr(special, text[i]) ? "\\" : "", text[i]);
	add_form(needles, form.data, form.size, label);
}

void needles_add_forms(struct needles *needles, const void *text, size_t size, uint32_t label)
{
	static const struct escaping ways[] = {
		{ "%", "-._~", true },      /* RFC 3986 */
		{ "%", "-._~", false },     /* .NET */
		{ "%", "-._~/", true },     /* Python's quote() */
		{ "%", "-._~!*'()", true }, /* JavaScript's encodeURIComponent() */
		{ "", NULL, false },        { "", NULL, true },
	};

	if (!size)
		return;
	needles_add(needles, text, size, label);
	for (size_t offset = 0; offset < 3; offset++)
		add_base64(needles, text, size, offset, label);
	for (size_t i = 0; i < ARRAY_SIZE(ways); i++)
		add_escaped(needles, text, size, &ways[i], label);
	add_backslashed(needles, text, size, "\"\\", label);
	add_backslashed(needles, text, size, "\"\\/", label);
}
