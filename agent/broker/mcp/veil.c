/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/broker/mcp/veil.h"

#include "agent/redact/scan.h"
#include "base/alloc.h"
#include "policy-compiler/json/pattern.h"

enum ground {
	GROUND_PROTOCOL, /* keys and numbers are the protocol's own */
	GROUND_FREE,
	GROUND_OPAQUE, /* base64, or a cursor: a chance match would only spoil it */
};

struct sweep {
	const struct veil *veil;
	struct pattern **patterns;
	size_t pattern_count;
	int64_t steps;
	bool found;
};

static void add_patterns(struct sweep *sweep, char *const *texts, size_t count)
{
	for (size_t i = 0; i < count; i++)
		*ARRAY_PUSH(sweep->patterns, sweep->pattern_count) =
			pattern_compile(texts[i], strlen(texts[i]), NULL);
}

static void scan_for_pattern(struct scan *scan, struct pattern *pattern, int64_t *steps)
{
	struct match match = {};
	int r = pattern ? 1 : -EINVAL;

	while (r > 0 && (r = pattern_search(pattern, scan->text, scan->size, &match, steps)) > 0)
		scan_hide(scan, match.start, match.end);
	if (r < 0)
		scan_hide(scan, match.end, scan->size);
}

/* The server may have escaped a secret, so the proxy's look at the raw bytes is not enough. */
static void scan_for_secrets(struct scan *scan, const struct veil *veil)
{
	_cleanup_buffer_ struct buffer copy = {};

	buffer_append(&copy, scan->text, scan->size);
	if (!veil->mask(copy.data, copy.size))
		return;
	for (size_t i = 0; i < scan->size; i++)
		if (copy.data[i] != scan->text[i])
			scan_hide(scan, i, i + 1);
}

static bool continues_character(const struct scan *scan, size_t at)
{
	return (scan_at(scan, at) & 0xc0) == 0x80;
}

/* NULL if nothing in it is to be hidden. */
static json_t *veil_text(struct sweep *sweep, const char *text, size_t size, enum ground ground)
{
	struct scan scan = { .text = text, .size = size };
	_cleanup_buffer_ struct buffer out = {};
	bool was_hidden = false;

	scan_for_secrets(&scan, sweep->veil);
	if (ground != GROUND_OPAQUE)
		scan_for_shapes(&scan);
	for (size_t i = 0; ground != GROUND_OPAQUE && i < sweep->pattern_count; i++)
		scan_for_pattern(&scan, sweep->patterns[i], &sweep->steps);
	if (!scan.hidden)
		return NULL;
	for (size_t at = 0, end; at < size; at = end) {
		bool hidden = scan.hidden[at];

		for (end = at + 1; continues_character(&scan, end); end++)
			hidden |= scan.hidden[end];
		if (!hidden)
			buffer_append(&out, text + at, end - at);
		else if (!was_hidden)
			buffer_append(&out, REDACTED, strlen(REDACTED));
		was_hidden = hidden;
	}
	free(scan.hidden);
	sweep->found = true;
	return json_stringn_nocheck(out.data, out.size);
}

static enum ground ground_of(const json_t *object, const char *key, const json_t *member, bool top)
{
	const json_t *type = json_object_get(object, "type");
	bool media = json_is_word(type, "image") || json_is_word(type, "audio");

	if (json_is_string(member) &&
	    ((media && !strcmp(key, "data")) || !strcmp(key, "blob") ||
	     (top && (!strcmp(key, "nextCursor") || !strcmp(key, "requestState"))) ||
	     (top && (!strcmp(key, "protocolVersion") || !strcmp(key, "resultType")))))
		return GROUND_OPAQUE;
	if (top && !strcmp(key, "supportedVersions"))
		return GROUND_OPAQUE;
	return !strcmp(key, "structuredContent") || !strcmp(key, "data") || !strcmp(key, "_meta")
	               ? GROUND_FREE
	               : GROUND_PROTOCOL;
}

static json_t *veil_value(struct sweep *sweep, json_t *value, enum ground ground);

static void veil_members(struct sweep *sweep, json_t *object, enum ground ground, bool top)
{
	json_auto_t *before = json_copy(object);
	const char *key;
	json_t *member;

	json_object_clear(object);
	json_object_foreach(before, key, member) {
		enum ground inner = ground ?: ground_of(before, key, member, top);
		json_auto_t *name = veil_text(sweep, key, strlen(key), ground ?: GROUND_OPAQUE);

		json_object_set_new_nocheck(object, name ? json_string_value(name) : key,
		                            veil_value(sweep, member, inner));
	}
}

/* A new reference to the value, or to what takes its place. */
static json_t *veil_value(struct sweep *sweep, json_t *value, enum ground ground)
{
	_cleanup_buffer_ struct buffer digits = {};
	json_t *veiled = NULL;

	if (json_is_object(value))
		veil_members(sweep, value, ground, false);
	for (size_t i = 0; i < json_array_size(value); i++)
		json_array_set_new(value, i, veil_value(sweep, json_array_get(value, i), ground));
	if (json_string_length(value))
		veiled = veil_text(sweep, json_string_value(value), json_string_length(value),
		                   ground);
	if (json_is_number(value) && ground == GROUND_FREE) {
		json_write(&digits, value);
		veiled = veil_text(sweep, digits.data, digits.size, ground);
	}
	return veiled ?: json_incref(value);
}

bool veil_object(const struct veil *veil, json_t *object)
{
	struct sweep sweep = { .veil = veil, .steps = VEIL_STEPS_MAX };
	const Terms__ToolServer *server = veil->server;

	if (!json_is_object(object))
		return false;
	add_patterns(&sweep, server->redact, server->n_redact);
	if (veil->tool)
		add_patterns(&sweep, veil->tool->redact, veil->tool->n_redact);
	for (size_t i = 0; !veil->tool && i < server->n_tools; i++)
		add_patterns(&sweep, server->tools[i]->redact, server->tools[i]->n_redact);
	veil_members(&sweep, object, GROUND_PROTOCOL, true);
	for (size_t i = 0; i < sweep.pattern_count; i++)
		pattern_freep(&sweep.patterns[i]);
	free((void *)sweep.patterns);
	return sweep.found;
}
