/* SPDX-License-Identifier: Apache-2.0 */
#include <math.h>

#include "base/alloc.h"
#include "policy-compiler/json/text.h"

const char *json_plain_string(const json_t *value)
{
	const char *text = json_string_value(value);

	return text && strlen(text) == json_string_length(value) ? text : NULL;
}

bool json_is_word(const json_t *value, const char *word)
{
	const char *text = json_plain_string(value);

	return text && !strcmp(text, word);
}

static bool is_shallow(json_t *value, int room)
{
	const char *key;
	json_t *member;
	size_t i;

	if (!room)
		return !json_is_array(value) && !json_is_object(value);
	json_array_foreach(value, i, member)
		if (!is_shallow(member, room - 1))
			return false;
	json_object_foreach(value, key, member)
		if (!is_shallow(member, room - 1))
			return false;
	return true;
}

/* A new reference. An id has to stay an integer, whatever else the message holds. */
static json_t *with_integers(json_t *value)
{
	double number = json_real_value(value);
	const char *key;
	json_t *member;
	size_t i;

	if (json_is_real(value) && fabs(number) <= (double)JSON_INTEGER_MAX &&
	    number == (double)(json_int_t)number)
		return json_integer((json_int_t)number);
	json_array_foreach(value, i, member)
		json_array_set_new(value, i, with_integers(member));
	json_object_foreach(value, key, member)
		json_object_set_new(value, key, with_integers(member));
	return json_incref(value);
}

json_t *json_read(const char *text, size_t size, struct error *err)
{
	const size_t flags = JSON_DECODE_ANY | JSON_REJECT_DUPLICATES | JSON_ALLOW_NUL;
	json_error_t fault;
	json_auto_t *value = json_loadb(text ?: "", size, flags, &fault);

	if (!value && json_error_code(&fault) == json_error_numeric_overflow) {
		json_auto_t *reals =
			json_loadb(text, size, flags | JSON_DECODE_INT_AS_REAL, &fault);

		value = reals ? with_integers(reals) : NULL;
	}
	if (!value) {
		/* What follows is a piece of the text, which may be a piece of a secret. */
		const char *quotation = strstr(fault.text, " near ") ?: strchr(fault.text, '\0');

		error_format(err, 0, "%d:%d: %.*s", fault.line, fault.column,
		             (int)(quotation - fault.text), fault.text);
		return NULL;
	}
	if (!is_shallow(value, JSON_NESTING_MAX)) {
		error_format(err, 0, "1:1: nested more than %d levels deep", JSON_NESTING_MAX);
		return NULL;
	}
	return json_incref(value);
}

/* ASCII, and the four letters outside it that some language folds into it. */
static unsigned char next_folded(const char **at)
{
	static const char *const strays[][2] = { { "\xc5\xbf", "s" },
		                                 { "\xe2\x84\xaa", "k" },
		                                 { "\xc4\xb0", "i" },
		                                 { "\xc4\xb1", "i" } };
	unsigned char byte = **at;

	for (size_t i = 0; byte >= 0xc4 && i < ARRAY_SIZE(strays); i++) {
		if (!strncmp(*at, strays[i][0], strlen(strays[i][0]))) {
			*at += strlen(strays[i][0]);
			return *strays[i][1];
		}
	}
	++*at;
	return byte >= 'A' && byte <= 'Z' ? byte | 0x20 : byte;
}

static int compare_folded(const void *first, const void *second)
{
	const char *a = *(const char *const *)first, *b = *(const char *const *)second;

	for (;;) {
		int x = next_folded(&a), y = next_folded(&b);

		if (x != y || !x)
			return x - y;
	}
}

bool json_keys_alike(const char *a, const char *b)
{
	return !compare_folded((const void *)&a, (const void *)&b);
}

static int check_keys(json_t *object, struct error *err)
{
	_cleanup_free_ const char **keys =
		(const char **)xcalloc(json_object_size(object), sizeof(*keys));
	size_t count = 0;
	const char *key;
	json_t *member;

	json_object_foreach(object, key, member)
		keys[count++] = key;
	qsort((void *)keys, count, sizeof(*keys), compare_folded);
	for (size_t i = 1; i < count; i++)
		if (json_keys_alike(keys[i - 1], keys[i]))
			return error_set(err, EINVAL,
			                 "the keys '%.80s' and '%.80s' differ only in letter case",
			                 keys[i - 1], keys[i]);
	return 0;
}

int json_check_plain(const json_t *value, struct error *err)
{
	const char *key;
	json_t *member;
	size_t i;

	if (json_is_string(value) && !json_plain_string(value))
		return error_set(err, EINVAL, "a string holds a NUL");
	if (fabs(json_number_value(value)) > (double)JSON_INTEGER_MAX)
		return error_set(err, EINVAL,
		                 "a number is 2^53 or more in size; send it as a string");
	json_array_foreach(value, i, member)
		if (json_check_plain(member, err) < 0)
			return -EINVAL;
	json_object_foreach((json_t *)value, key, member)
		if (json_check_plain(member, err) < 0)
			return -EINVAL;
	return json_object_size(value) > 1 ? check_keys((json_t *)value, err) : 0;
}
