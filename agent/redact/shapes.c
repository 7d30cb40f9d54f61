/* SPDX-License-Identifier: Apache-2.0 */
/* The prefix of a token stays, since it says whose credential was there. */
#include "agent/redact/scan.h"
#include "agent/token/token.h"

#define JWT_SIGNATURE_MIN 16
#define PEM_LINE_MIN 40

const struct shape shapes[] = {
	{ TOKEN_PREFIX, 20, "_-" },
	{ "sk-", 20, "_-" }, /* Anthropic, OpenAI */
	{ "ghp_", 30, "" },
	{ "gho_", 30, "" },
	{ "ghu_", 30, "" },
	{ "ghs_", 30, "" },
	{ "ghr_", 30, "" },
	{ "github_pat_", 30, "_" },
	{ "glpat-", 20, "_-" },
	{ "AKIA", 16, "" },
	{ "ASIA", 16, "" },
	{ "AIza", 35, "_-" },
	{ "ya29.", 30, "_-" },
	{ "xoxb-", 20, "-" },
	{ "xoxp-", 20, "-" },
	{ "xapp-", 20, "-" },
	{ "sk_live_", 16, "" },
	{ "sk_test_", 16, "" },
	{ "rk_live_", 16, "" },
	{ "whsec_", 24, "" },
	{ "npm_", 36, "" },
	{ "pypi-", 50, "_-" },
	{ "hf_", 30, "" },
	{ "hvs.", 24, "_-" },
	{ "dckr_pat_", 20, "_-" },
	{ "AGE-SECRET-KEY-", 50, "" },
	{ "hooks.slack.com/services/", 40, "/" },
	{},
};

static bool ends_at_cut(const struct scan *scan, size_t end)
{
	return scan->is_cut && end == scan->size;
}

bool shape_may_start(const struct scan *scan, size_t at)
{
	/* A letter may be the end of an escape such as \n. */
	return !at || !is_alphanumeric(scan->text[at - 1]) ||
	       (at >= 2 && scan->text[at - 2] == '\\');
}

const struct shape *shape_at(const struct scan *scan, size_t at)
{
	for (const struct shape *shape = shapes; shape->prefix; shape++)
		if (scan->text[at] == *shape->prefix && scan_has(scan, at, shape->prefix))
			return shape;
	return NULL;
}

size_t shape_token_end(const struct scan *scan, size_t at, const struct shape *shape)
{
	size_t start = at + strlen(shape->prefix), end = start;
	bool only_words = true; /* as in sk-learn-extension-modules */

	for (; end - start < shape->least; end++) {
		char byte = scan_at(scan, end);

		if (!is_alphanumeric(byte) && !is_one_of(byte, shape->others))
			break;
		only_words &= byte >= 'a' || byte == '-' || byte == '_';
	}
	if (!ends_at_cut(scan, end) &&
	    (end - start < shape->least || (only_words && *shape->others)))
		return 0;
	return scan_run(scan, end, shape->others);
}

/* `at` is the dot before a JWT's claims. Without its signature it opens nothing. */
static size_t hide_signature(struct scan *scan, size_t at)
{
	size_t start = scan_run(scan, at + 1, "_-") + 1, end;

	if (scan_at(scan, start - 1) != '.')
		return 0;
	end = scan_run(scan, start, "_-");
	if (end - start < JWT_SIGNATURE_MIN && !ends_at_cut(scan, end))
		return 0;
	scan_hide(scan, start, end);
	return end;
}

static size_t skip_line_break(const struct scan *scan, size_t at)
{
	if (scan_has(scan, at, "\r\n") || scan_has(scan, at, "\\n"))
		at += 2;
	else if (scan_at(scan, at) == '\n')
		at++;
	while (is_one_of(scan_at(scan, at), " \t")) /* YAML indents a key */
		at++;
	return at;
}

/* A short line counts only as the last of the key, so a command after the opening stays. */
size_t shape_key_end(const struct scan *scan, size_t at, size_t *body)
{
	size_t start = skip_line_break(scan, at + strlen(PEM_OPENING)), end = start;

	*body = start;
	for (size_t line = start;; line = skip_line_break(scan, end)) {
		size_t line_end = scan_run(scan, line, "+/=");

		if (line_end - line >= PEM_LINE_MIN) {
			end = line_end;
			continue;
		}
		if (line_end > line &&
		    (ends_at_cut(scan, line_end) ||
		     (end > start && scan_has(scan, skip_line_break(scan, line_end), "-----END"))))
			end = line_end;
		return end;
	}
}

/* Returns the end of the secret that it hid, or 0. */
static size_t hide_any(struct scan *scan, size_t at)
{
	const struct shape *shape;
	size_t start = 0, end = 0;

	if (scan->text[at] == '.')
		return scan_has(scan, at, ".eyJ") ? hide_signature(scan, at) : 0;
	if (!shape_may_start(scan, at))
		return 0;
	if (scan_has(scan, at, PEM_OPENING)) {
		end = shape_key_end(scan, at, &start);
	} else if ((shape = shape_at(scan, at))) {
		start = at + strlen(shape->prefix);
		end = shape_token_end(scan, at, shape);
	}
	scan_hide(scan, start, end);
	return end;
}

void scan_for_shapes(struct scan *scan)
{
	for (size_t at = 0; at < scan->size;) {
		size_t end = hide_any(scan, at);

		at = MAX(at + 1, end);
	}
}
