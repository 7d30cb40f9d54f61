/* SPDX-License-Identifier: Apache-2.0 */
/* Finds known values by Knuth, Morris and Pratt, in any letter case: DNS lowers a name. */
#include <ctype.h>

#include "agent/redact/certain.h"
#include "agent/redact/scan.h"
#include "base/alloc.h"
#include "base/guarded.h"
#include "base/text.h"

/* Of a secret that is cut short; fewer bytes give nothing away. */
#define CUT_PREFIX_MIN 3

#define VALUES_PER_OWNER 8

struct known_secret {
	const void *owner; /* of one in guarded memory; else NULL */
	char *folded;
	size_t size;
	size_t *fallback; /* [n]: how much still matches when the byte after n matching ones fails
	                   */
};

void scan_hide(struct scan *scan, size_t start, size_t end)
{
	if (start >= end)
		return;
	if (!scan->hidden)
		scan->hidden = xcalloc(scan->size, sizeof(*scan->hidden));
	memset(scan->hidden + start, true, end - start);
}

static char fold(char byte)
{
	return (char)tolower((unsigned char)byte);
}

static size_t step(const struct known_secret *secret, size_t matched, char byte)
{
	while (matched && (matched == secret->size || secret->folded[matched] != byte))
		matched = secret->fallback[matched];
	return matched + (secret->folded[matched] == byte);
}

static void learn_bytes(struct redactor *redactor, const void *owner, const char *value,
                        size_t size)
{
	struct known_secret *secret = ARRAY_PUSH(redactor->secrets, redactor->count);

	secret->size = size;
	secret->owner = owner;
	secret->folded = owner ? guarded_alloc(size).data : xstrndup(value, size);
	secret->fallback = xcalloc(size + 1, sizeof(*secret->fallback));
	for (size_t i = 0; i < size; i++)
		secret->folded[i] = fold(value[i]);
	for (size_t i = 1; i < size; i++)
		secret->fallback[i + 1] = step(secret, secret->fallback[i], secret->folded[i]);
}

/* A message of ours quotes a workload's bytes escaped. */
static void learn(void *redactor, const char *value, size_t size)
{
	_cleanup_buffer_ struct buffer escaped = {};

	if (size < REDACT_VALUE_MIN)
		return;
	learn_bytes(redactor, NULL, value, size);
	text_escape(&escaped, value, size);
	if (escaped.size != size)
		learn_bytes(redactor, NULL, escaped.data, escaped.size);
}

void variable_find_secrets(const char *entry,
                           void (*found)(void *context, const char *value, size_t size),
                           void *context)
{
	size_t name_length = strcspn(entry, "=");
	const char *value = entry + name_length + !!entry[name_length];
	struct scan scan = { .text = value, .size = strlen(value) };

	/* A shell's $(...) drops the newline that a file of one secret ends with. */
	while (scan.size && isspace((unsigned char)value[scan.size - 1]))
		scan.size--;
	if (variable_is_secret(entry, name_length))
		found(context, value, scan.size);
	scan_for_shapes(&scan);
	scan_by_context(&scan, &(struct command){});
	for (size_t start = 0, end = 0; scan.hidden && start < scan.size; start = ++end) {
		while (end < scan.size && scan.hidden[end])
			end++;
		found(context, value + start, end - start);
	}
	free(scan.hidden);
}

void redactor_learn_variable(struct redactor *redactor, const char *entry)
{
	variable_find_secrets(entry, learn, redactor);
}

static void forget(struct known_secret *secret)
{
	if (secret->owner)
		guarded_free(&(struct guarded){ secret->folded, secret->size });
	else
		free(secret->folded);
	free(secret->fallback);
}

void redactor_learn_secret(struct redactor *redactor, const void *owner, const char *value,
                           size_t size)
{
	size_t later = 0;

	if (size >= REDACT_VALUE_MIN)
		learn_bytes(redactor, owner, value, size);
	for (size_t i = redactor->count; i-- > 0;) {
		struct known_secret *secret = &redactor->secrets[i];

		if (secret->owner == owner && ++later > VALUES_PER_OWNER) {
			forget(secret);
			memmove(secret, secret + 1, (--redactor->count - i) * sizeof(*secret));
		}
	}
}

void redactor_free(struct redactor *redactor)
{
	for (size_t i = 0; i < redactor->count; i++)
		forget(&redactor->secrets[i]);
	free(redactor->secrets);
	*redactor = (struct redactor){};
}

static void find(struct scan *scan, const struct known_secret *secret)
{
	size_t matched = 0, hidden_until = 0;

	for (size_t end = 1; end <= scan->size; end++) {
		matched = step(secret, matched, fold(scan->text[end - 1]));
		if (matched == secret->size) {
			scan_hide(scan, MAX(end - matched, hidden_until), end);
			hidden_until = end;
		}
	}
	if (scan->is_cut && matched >= CUT_PREFIX_MIN)
		scan_hide(scan, scan->size - matched, scan->size);
}

void scan_for_known(struct scan *scan, const struct redactor *redactor)
{
	for (size_t i = 0; i < redactor->count; i++)
		if (scan->is_cut || redactor->secrets[i].size <= scan->size)
			find(scan, &redactor->secrets[i]);
}
