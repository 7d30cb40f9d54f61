/* SPDX-License-Identifier: Apache-2.0 */
#include <ctype.h>
#include <string.h>

#include "policy-compiler/request.h"

/* The text up to the next slash. Past the last segment, `text` is NULL. */
struct segment {
	const char *text;
	size_t size;
};

static struct segment segment_after(const char *slash)
{
	return *slash ? (struct segment){ slash + 1, strcspn(slash + 1, "/") } : (struct segment){};
}

static struct segment following(struct segment segment)
{
	return segment_after(segment.text + segment.size);
}

static bool is(struct segment segment, const char *text)
{
	return segment.size == strlen(text) && !memcmp(segment.text, text, segment.size);
}

static bool same(struct segment a, struct segment b)
{
	return a.size == b.size && !memcmp(a.text, b.text, a.size);
}

static bool fits_star(struct segment segment)
{
	return segment.size && !memmem(segment.text, segment.size, "%2F", 3);
}

static struct segment method_of(const char *pattern)
{
	return (struct segment){ pattern, strcspn(pattern, " ") };
}

static const char *path_of(const char *pattern)
{
	return strchrnul(pattern, '/');
}

const char *request_pattern_normalise(const char *text, struct buffer *out)
{
	const char *gap = text, *path, *fault;
	size_t root;

	if (*gap == '*')
		gap++;
	else
		while (isalpha((unsigned char)*gap))
			gap++;
	path = gap + strspn(gap, " ");
	if (gap == text || path == gap)
		return "does not start with a method and a space";
	for (; text < gap; text++)
		*(char *)buffer_extend(out, 1) = (char)toupper((unsigned char)*text);
	buffer_append(out, " ", 1);
	root = out->size;
	fault = request_path_normalise(path, strlen(path), out);
	if (fault)
		return fault;
	for (struct segment at = segment_after(out->data + root); at.text; at = following(at))
		if (memchr(at.text, '*', at.size) && !is(at, "*") &&
		    !(is(at, "**") && !following(at).text))
			return "has a '*' that is neither a whole segment nor a last '**'";
	return NULL;
}

static bool method_matches(const char *pattern, const char *method)
{
	return *pattern == '*' || is(method_of(pattern), method);
}

static bool path_matches(const char *pattern, const char *path, bool star_takes_slashes)
{
	struct segment want = segment_after(pattern), have = segment_after(path);

	for (; want.text && have.text; want = following(want), have = following(have)) {
		if (is(want, "**"))
			return true;
		if (is(want, "*") ? !star_takes_slashes && !fits_star(have) : !same(want, have))
			return false;
	}
	return !want.text && !have.text;
}

bool request_matches(const char *pattern, const char *method, const char *path)
{
	return method_matches(pattern, method) && path_matches(path_of(pattern), path, false);
}

/* In lower case, without a last slash, and decoded but for '*' and perhaps '/'. */
static void blur(const char *path, bool decode_slashes, struct buffer *out)
{
	buffer_extend(out, 0);
	for (const char *at = path; *at && strcmp(at, "/"); at++) {
		int byte = (unsigned char)*at;

		if (byte == '%' && at[1] && at[2]) {
			int decoded = (int)strtol((char[]){ at[1], at[2], '\0' }, NULL, 16);

			if (decoded != '*' && (decoded != '/' || decode_slashes)) {
				byte = decoded;
				at += 2;
			}
		}
		*(char *)buffer_extend(out, 1) = (char)tolower(byte);
	}
}

bool request_may_match(const char *pattern, const char *method, const char *path)
{
	/* Many servers run a GET's handler for a HEAD. */
	if (!method_matches(pattern, method) &&
	    (strcmp(method, "HEAD") || !method_matches(pattern, "GET")))
		return false;
	for (int decode_slashes = 0; decode_slashes < 2; decode_slashes++) {
		_cleanup_buffer_ struct buffer want = {}, have = {};

		blur(path_of(pattern), decode_slashes, &want);
		blur(path, decode_slashes, &have);
		if (path_matches(want.data, have.data, true))
			return true;
		buffer_append(&have, "/", 1);
		if (want.size > 1 && !strcmp(want.data + want.size - 2, "**") &&
		    path_matches(want.data, have.data, true))
			return true;
	}
	return false;
}

static bool meet_segments(struct segment a, struct segment b, struct buffer *out)
{
	for (; a.text && b.text; a = following(a), b = following(b)) {
		struct segment narrow = is(a, "*") ? b : a;

		if (is(a, "**") || is(b, "**")) {
			buffer_printf(out, "/%s", is(a, "**") ? b.text : a.text);
			return true;
		}
		if (is(a, "*") || is(b, "*") ? !fits_star(narrow) : !same(a, b))
			return false;
		buffer_printf(out, "/%.*s", (int)narrow.size, narrow.text);
	}
	return !a.text && !b.text;
}

bool request_pattern_meet(const char *a, const char *b, struct buffer *out)
{
	struct segment method = method_of(*a == '*' ? b : a);
	size_t start = out->size;

	if (*a != '*' && *b != '*' && !same(method, method_of(b)))
		return false;
	buffer_printf(out, "%.*s ", (int)method.size, method.text);
	if (meet_segments(segment_after(path_of(a)), segment_after(path_of(b)), out))
		return true;
	buffer_truncate(out, start);
	return false;
}

bool request_pattern_covers(const char *wide, const char *narrow)
{
	_cleanup_buffer_ struct buffer both = {};

	return request_pattern_meet(wide, narrow, &both) && !strcmp(both.data, narrow);
}

bool request_pattern_only_reads(const char *pattern)
{
	return is(method_of(pattern), "GET") || is(method_of(pattern), "HEAD");
}
