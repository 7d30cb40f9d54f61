/* SPDX-License-Identifier: Apache-2.0 */
/* The keywords that need no other schema. */
#include <math.h>
#include <string.h>

#include "policy-compiler/json/trial.h"

static bool is_whole(double number)
{
	return fabs(number) > (double)JSON_INTEGER_MAX || number == (double)(int64_t)number;
}

static bool has_type(const json_t *value, const json_t *type)
{
	static const char *const names[] = {
		[JSON_OBJECT] = "object",  [JSON_ARRAY] = "array", [JSON_STRING] = "string",
		[JSON_INTEGER] = "number", [JSON_REAL] = "number", [JSON_TRUE] = "boolean",
		[JSON_FALSE] = "boolean",  [JSON_NULL] = "null",
	};

	for (size_t i = 0; i < json_array_size(type); i++)
		if (has_type(value, json_array_get(type, i)))
			return true;
	if (json_is_word(type, "integer"))
		return json_is_number(value) && is_whole(json_number_value(value));
	return json_is_word(type, names[json_typeof(value)]);
}

/* Unlike json_equal(), it takes 1 and 1.0 for the same. */
static bool are_equal(struct trial *trial, const json_t *a, const json_t *b)
{
	const char *key;
	json_t *member;
	size_t i;

	if (!b || !trial_spend(trial, 1 + json_string_length(a) / 64))
		return false;
	if (json_is_number(a) && json_is_number(b))
		return json_number_value(a) == json_number_value(b);
	if (json_typeof(a) != json_typeof(b) || json_array_size(a) != json_array_size(b) ||
	    json_object_size(a) != json_object_size(b))
		return false;
	json_array_foreach(a, i, member)
		if (!are_equal(trial, member, json_array_get(b, i)))
			return false;
	json_object_foreach((json_t *)a, key, member)
		if (!are_equal(trial, member, json_object_get(b, key)))
			return false;
	return !json_is_string(a) || json_equal(a, b);
}

static bool is_listed(struct trial *trial, const json_t *list, const json_t *value)
{
	for (size_t i = 0; i < json_array_size(list) && !trial->halt; i++)
		if (are_equal(trial, json_array_get(list, i), value))
			return true;
	return false;
}

static bool must_be(struct trial *trial, const char *what, const json_t *wanted)
{
	_cleanup_buffer_ struct buffer text = {};

	if (trial->doubts || trial->halt)
		return false;
	json_write(&text, wanted);
	return trial_miss(trial, "must %s %.300s", what, text.data);
}

/* As the decimals that were written: in binary, 19.99 is no multiple of 0.01. */
static bool is_multiple(double number, double step)
{
	double times = number / step;

	if (is_whole(number) && is_whole(step) && fabs(number) <= (double)JSON_INTEGER_MAX)
		return step > (double)JSON_INTEGER_MAX ? number == 0
		                                       : (int64_t)number % (int64_t)step == 0;
	if (fabs(times) > (double)JSON_INTEGER_MAX)
		return isfinite(times);
	return fabs(times - (double)(int64_t)(times + copysign(0.5, times))) <=
	       fabs(times) * 0x1p-51;
}

static bool fits_number(struct trial *trial, const json_t *schema, double number)
{
	static const struct {
		const char *keyword, *words;
		int sign;
		bool exclusive;
	} bounds[] = {
		{ "minimum", "be at least", 1, false },
		{ "exclusiveMinimum", "be above", 1, true },
		{ "maximum", "be at most", -1, false },
		{ "exclusiveMaximum", "be below", -1, true },
	};
	const json_t *step = json_object_get(schema, "multipleOf");

	for (size_t i = 0; i < ARRAY_SIZE(bounds); i++) {
		const json_t *bound = json_object_get(schema, bounds[i].keyword);
		double margin = (number - json_number_value(bound)) * bounds[i].sign;

		if (bound && (margin < 0 || (margin == 0 && bounds[i].exclusive)))
			return must_be(trial, bounds[i].words, bound);
	}
	return !step || is_multiple(number, json_number_value(step)) ||
	       must_be(trial, "be a multiple of", step);
}

static bool fits_string(struct trial *trial, const json_t *schema, const char *text, size_t size)
{
	const json_t *pattern = json_object_get(schema, "pattern");
	size_t length = 0;

	if (!trial_spend(trial, size / 32))
		return false;
	for (size_t i = 0; i < size; i++)
		length += (text[i] & 0xc0) != 0x80;
	return trial_count(trial, schema, "minLength", "maxLength", length, "characters") &&
	       (!pattern ||
	        trial_matches(trial, json_string_value(pattern), json_string_length(pattern), text,
	                      size) ||
	        must_be(trial, "match", pattern));
}

static bool are_unique(struct trial *trial, const json_t *array)
{
	_cleanup_buffer_ struct buffer text = {};
	json_auto_t *met = json_object();

	for (size_t i = 0; i < json_array_size(array); i++) {
		buffer_truncate(&text, 0);
		json_write_canonical(&text, json_array_get(array, i));
		if (!trial_spend(trial, 8 + text.size))
			return false;
		if (json_object_get(met, text.data))
			return trial_miss(trial, "item %zu repeats an earlier one", i);
		json_object_set_new(met, text.data, json_true());
	}
	return true;
}

bool trial_fits_alone(struct trial *trial, const json_t *schema, const json_t *value)
{
	const json_t *type = json_object_get(schema, "type");
	const json_t *only = json_object_get(schema, "const");
	const json_t *choices = json_object_get(schema, "enum");

	if (type && !has_type(value, type))
		return must_be(trial, "be of type", type);
	if (only && !are_equal(trial, only, value))
		return must_be(trial, "be", only);
	if (choices && !is_listed(trial, choices, value))
		return must_be(trial, "be one of", choices);
	if (json_is_number(value))
		return fits_number(trial, schema, json_number_value(value));
	if (json_is_string(value))
		return fits_string(trial, schema, json_string_value(value),
		                   json_string_length(value));
	return !json_is_true(json_object_get(schema, "uniqueItems")) || are_unique(trial, value);
}
