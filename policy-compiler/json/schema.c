/* SPDX-License-Identifier: Apache-2.0 */
/* The validator's limits, and the keywords that combine schemas. */
#include <stdarg.h>

#include "base/alloc.h"
#include "policy-compiler/json/pattern.h"
#include "policy-compiler/json/trial.h"

/* A step is about what one item of a regular expression takes. */
#define STEPS_A_SCHEMA 16

struct compiled {
	const char *text; /* its address in the schema tells it from the others */
	struct pattern *pattern;
};

static _printf_(2, 0) void explain(struct trial *trial, const char *format, va_list arguments)
{
	char why[512];

	vsnprintf(why, sizeof(why), format, arguments);
	error_format(trial->err, 0, "%.200s%s%s", trial->path.data ?: "",
	             trial->path.size ? ": " : "", why);
}

bool trial_miss(struct trial *trial, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	if (!trial->doubts && !trial->halt)
		explain(trial, format, arguments);
	va_end(arguments);
	return false;
}

bool trial_halt(struct trial *trial, int code, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	if (!trial->halt)
		explain(trial, format, arguments);
	va_end(arguments);
	trial->halt = trial->halt ?: -code;
	return false;
}

bool trial_spend(struct trial *trial, size_t steps)
{
	trial->steps -= (int64_t)steps;
	return trial->steps < 0 ? trial_halt(trial, E2BIG, "it takes too long to check")
	                        : !trial->halt;
}

bool trial_matches(struct trial *trial, const char *pattern, size_t pattern_size, const char *text,
                   size_t size)
{
	struct pattern *compiled;
	size_t at = 0;
	int r;

	while (at < trial->pattern_count && trial->patterns[at].text != pattern)
		at++;
	if (!trial_spend(trial, STEPS_A_SCHEMA + at))
		return false;
	if (at == trial->pattern_count)
		*ARRAY_PUSH(trial->patterns, trial->pattern_count) =
			(struct compiled){ pattern, pattern_compile(pattern, pattern_size, NULL) };
	compiled = trial->patterns[at].pattern;
	r = compiled ? pattern_search(compiled, text, size, NULL, &trial->steps) : -EINVAL;
	return r < 0 ? trial_halt(trial, E2BIG, "it takes too long to match") : r;
}

bool trial_count(struct trial *trial, const json_t *schema, const char *least, const char *most,
                 size_t count, const char *noun)
{
	const json_t *low = json_object_get(schema, least), *high = json_object_get(schema, most);

	if (low && (double)count < json_number_value(low))
		return trial_miss(trial, "has %zu %s, and needs at least %.0f", count, noun,
		                  json_number_value(low));
	if (high && (double)count > json_number_value(high))
		return trial_miss(trial, "has %zu %s, and may have at most %.0f", count, noun,
		                  json_number_value(high));
	return true;
}

bool trial_ask(struct trial *trial, const json_t *schema, const json_t *value, bool *seen)
{
	bool fits;

	trial->doubts++;
	fits = trial_fits(trial, schema, value, seen);
	trial->doubts--;
	return fits;
}

static size_t count_fits(struct trial *trial, const json_t *schemas, const json_t *value,
                         bool *seen)
{
	size_t count = 0;

	for (size_t i = 0; i < json_array_size(schemas) && !trial->halt; i++)
		count += trial_ask(trial, json_array_get(schemas, i), value, seen);
	return count;
}

static bool fits_combinations(struct trial *trial, const json_t *schema, const json_t *value,
                              bool *seen)
{
	const json_t *all = json_object_get(schema, "allOf"), *part;

	part = json_object_get(schema, "$ref");
	if (part &&
	    (!trial_spend(trial, json_string_length(part)) ||
	     !trial_fits(trial, schema_resolve(trial->root, json_string_value(part)), value, seen)))
		return false;
	for (size_t i = 0; i < json_array_size(all); i++)
		if (!trial_fits(trial, json_array_get(all, i), value, seen))
			return false;
	part = json_object_get(schema, "anyOf");
	if (part && !count_fits(trial, part, value, seen))
		return trial_miss(trial, "fits none of the forms in 'anyOf'");
	part = json_object_get(schema, "oneOf");
	if (part && count_fits(trial, part, value, seen) != 1)
		return trial_miss(trial, "must fit exactly one of the forms in 'oneOf'");
	part = json_object_get(schema, "not");
	if (part && trial_ask(trial, part, value, NULL))
		return trial_miss(trial, "is ruled out by 'not'");
	part = json_object_get(schema, "if");
	if (part)
		part = json_object_get(schema,
		                       trial_ask(trial, part, value, seen) ? "then" : "else");
	return !part || trial_fits(trial, part, value, seen);
}

static bool fits_keywords(struct trial *trial, const json_t *schema, const json_t *value,
                          bool *seen)
{
	size_t members = json_object_size(value) + json_array_size(value);
	bool tracks = seen || json_object_get(schema, "unevaluatedProperties") ||
	              json_object_get(schema, "unevaluatedItems");
	_cleanup_free_ bool *own = tracks ? xcalloc(members + 1, sizeof(*own)) : NULL;

	if (!trial_spend(trial, STEPS_A_SCHEMA + members) ||
	    !trial_fits_alone(trial, schema, value) ||
	    !fits_combinations(trial, schema, value, own) ||
	    (json_is_array(value) && !trial_fits_array(trial, schema, value, own)) ||
	    (json_is_object(value) && !trial_fits_object(trial, schema, value, own)))
		return false;
	for (size_t i = 0; seen && i < members; i++)
		seen[i] |= own[i];
	return true;
}

bool trial_fits(struct trial *trial, const json_t *schema, const json_t *value, bool *seen)
{
	bool fits;

	if (!json_is_object(schema))
		return trial_spend(trial, 1) &&
		       (json_is_true(schema) || trial_miss(trial, "is not allowed"));
	if (trial->depth >= SCHEMA_DEPTH_MAX)
		return trial_halt(trial, E2BIG, "the schema leads over %d levels deep",
		                  SCHEMA_DEPTH_MAX);
	trial->depth++;
	fits = fits_keywords(trial, schema, value, seen);
	trial->depth--;
	return fits;
}

int schema_validate(const json_t *schema, const json_t *value, struct error *err)
{
	struct trial trial = { .root = schema, .err = err, .steps = SCHEMA_STEPS_MAX };
	bool fits = trial_fits(&trial, schema, value, NULL);

	for (size_t i = 0; i < trial.pattern_count; i++)
		pattern_freep(&trial.patterns[i].pattern);
	free(trial.patterns);
	buffer_free(&trial.path);
	return trial.halt ?: (fits ? 0 : -EINVAL);
}
