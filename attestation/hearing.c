/* SPDX-License-Identifier: Apache-2.0 */
#include "attestation/hearing.h"

#include "base/alloc.h"
#include "base/text.h"

/* Evidence has a say in most of these texts, so none leaves unescaped. */
static _printf_(1, 0) char *safe_text(const char *format, va_list arguments)
{
	char text[2 * 1024 + 1];

	vsnprintf(text, sizeof(text), format, arguments);
	return text_escaped(text);
}

#define FORMATTED(format)                              \
	({                                             \
		va_list arguments_;                    \
		char *text_;                           \
		va_start(arguments_, format);          \
		text_ = safe_text(format, arguments_); \
		va_end(arguments_);                    \
		text_;                                 \
	})

void hearing_refuse(struct hearing *hearing, const char *check, const char *format, ...)
{
	if (*hearing->verdict->failed)
		return;
	hearing->verdict->failed = xstrdup(check);
	hearing->verdict->detail = FORMATTED(format);
}

void hearing_claim(struct hearing *hearing, const char *name, const char *format, ...)
{
	Attest__Claim *claim = xcalloc(1, sizeof(*claim));

	attest__claim__init(claim);
	claim->name = xstrdup(name);
	claim->value = FORMATTED(format);
	*ARRAY_PUSH(hearing->verdict->claims, hearing->verdict->n_claims) = claim;
}

void hearing_claim_hex(struct hearing *hearing, const char *name, const void *bytes, size_t size)
{
	_cleanup_free_ char *hex = xcalloc(2 * size + 1, 1);

	text_hex(hex, bytes, size);
	hearing_claim(hearing, name, "%s", hex);
}

static struct finding *add_finding(struct hearing *hearing, const char *name)
{
	struct finding *finding = ARRAY_PUSH(hearing->findings, hearing->finding_count);

	snprintf(finding->name, sizeof(finding->name), "%s", name);
	return finding;
}

void hearing_register(struct hearing *hearing, const char *name, const void *bytes, size_t size)
{
	struct finding *finding = add_finding(hearing, name);

	finding->size = MIN(size, sizeof(finding->bytes));
	memcpy(finding->bytes, bytes, finding->size);
	hearing_claim_hex(hearing, name, bytes, size);
}

void hearing_level(struct hearing *hearing, const char *name, uint32_t level)
{
	_cleanup_free_ char *label = xasprintf("tcb.%s", name);

	add_finding(hearing, name)->level = level;
	hearing_claim(hearing, label, "%u", level);
}

void hearing_unchecked(struct hearing *hearing, const char *format, ...)
{
	Attest__Verdict *verdict = hearing->verdict;
	char *text = FORMATTED(format);

	for (size_t i = 0; i < verdict->n_unchecked; i++)
		if (!strcmp(verdict->unchecked[i], text))
			return free(text);
	*ARRAY_PUSH(verdict->unchecked, verdict->n_unchecked) = text;
}

void hearing_lacks(struct hearing *hearing, const char *what, const char *so)
{
	hearing_unchecked(hearing, "Without %s, %s.", what, so);
	if (!hearing->missing)
		hearing->missing = xstrdup(what);
}
