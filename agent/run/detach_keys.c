/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/run/detach_keys.h"

#include <ctype.h>
#include <string.h>

#define CONTROL "ctrl-"

/* Returns the key, or -1. */
static int parse_key(const char *word, size_t length)
{
	int last = length ? toupper((unsigned char)word[length - 1]) : 0;

	if (length == 1 && last > ' ' && last < 0x7f)
		return *word;
	if (length == strlen(CONTROL) + 1 && !strncasecmp(word, CONTROL, strlen(CONTROL)) &&
	    last >= '@' && last <= '_')
		return last - '@';
	return -1;
}

int detach_keys_parse(const char *text, struct detach_keys *out, struct error *err)
{
	const char *variable = getenv("CORPOCLAW_DETACH_KEYS");

	*out = (struct detach_keys){};
	if (!text)
		text = variable && *variable ? variable : "ctrl-p,ctrl-q";
	if (!strcasecmp(text, "none"))
		return 0;
	for (const char *word = text;; word += strcspn(word, ",") + 1) {
		size_t length = strcspn(word, ",");
		int key = parse_key(word, length);

		if (key < 0 || out->count == DETACH_KEYS_MAX)
			return error_set(err, EINVAL,
			                 "the detach keys are `none`, or up to %d such as "
			                 "`ctrl-p,ctrl-q` or `ctrl-a,d`, not '%s'",
			                 DETACH_KEYS_MAX, text);
		out->keys[out->count++] = (char)key;
		if (!word[length])
			return 0;
	}
}

bool detach_keys_sift(struct detach_keys *keys, const char *typed, size_t size, struct buffer *out)
{
	for (size_t i = 0; i < size; i++) {
		size_t length = keys->held + 1, passed = 0;
		char recent[DETACH_KEYS_MAX];

		memcpy(recent, keys->keys, keys->held);
		recent[keys->held] = typed[i];
		while (passed < length &&
		       (!keys->count || memcmp(recent + passed, keys->keys, length - passed) != 0))
			passed++;
		buffer_append(out, recent, passed);
		keys->held = length - passed;
		if (keys->count && keys->held == keys->count) {
			keys->held = 0;
			return true;
		}
	}
	return false;
}

void detach_keys_release(struct detach_keys *keys, struct buffer *out)
{
	buffer_append(out, keys->keys, keys->held);
	keys->held = 0;
}
