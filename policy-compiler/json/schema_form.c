/* SPDX-License-Identifier: Apache-2.0 */
/* Whether a schema is one that the validator can hold. */
#include "base/alloc.h"
#include "base/text.h"
#include "policy-compiler/json/pattern.h"
#include "policy-compiler/json/schema.h"

enum form {
	FORM_ANY,
	FORM_FLAG,
	FORM_NUMBER,
	FORM_POSITIVE,
	FORM_COUNT,
	FORM_LIST,
	FORM_NAMES,
	FORM_NAMES_BY_NAME,
	FORM_TYPES,
	FORM_PATTERN,
	FORM_REFERENCE,
	FORM_SCHEMA,
	FORM_SCHEMAS,
	FORM_SCHEMA_OR_SCHEMAS,
	FORM_SCHEMAS_BY_NAME,
	FORM_SCHEMAS_BY_PATTERN,
	FORM_DEPENDENCIES,
	FORM_ROOT_ONLY,
	FORM_UNSUPPORTED,
	FORM_UNKNOWN,
};

#define WORDS(...) ((const char *const[]){ __VA_ARGS__, NULL })

static const struct {
	const char *const *keywords;
	const char *wanted;
} forms[FORM_UNKNOWN] = {
	[FORM_ANY] = { WORDS("const", "title", "description", "default", "examples", "$comment",
	                     "$schema", "deprecated", "readOnly", "writeOnly"),
	               NULL },
	[FORM_FLAG] = { WORDS("uniqueItems"), "true or false" },
	[FORM_NUMBER] = { WORDS("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"),
	                  "a number" },
	[FORM_POSITIVE] = { WORDS("multipleOf"), "a number above 0" },
	[FORM_COUNT] = { WORDS("minLength", "maxLength", "minItems", "maxItems", "minContains",
	                       "maxContains", "minProperties", "maxProperties"),
	                 "a whole number, 0 or more" },
	[FORM_LIST] = { WORDS("enum"), "a list" },
	[FORM_NAMES] = { WORDS("required"), "a list of names" },
	[FORM_NAMES_BY_NAME] = { WORDS("dependentRequired"), "a list of names for each name" },
	[FORM_TYPES] = { WORDS("type"), "one or more of object, array, string, number, integer, "
	                                "boolean and \"null\"" },
	[FORM_PATTERN] = { WORDS("pattern"), "a regular expression" },
	[FORM_REFERENCE] = { WORDS("$ref"), "a place in this schema, such as '#/$defs/name'" },
	[FORM_SCHEMA] = { WORDS("not", "if", "then", "else", "contains", "propertyNames",
	                        "additionalProperties", "additionalItems", "unevaluatedProperties",
	                        "unevaluatedItems"),
	                  NULL },
	[FORM_SCHEMAS] = { WORDS("allOf", "anyOf", "oneOf", "prefixItems"), "a list of schemas" },
	[FORM_SCHEMA_OR_SCHEMAS] = { WORDS("items"), NULL },
	[FORM_SCHEMAS_BY_NAME] = { WORDS("properties", "dependentSchemas", "$defs", "definitions"),
	                           "a schema for each name" },
	[FORM_SCHEMAS_BY_PATTERN] = { WORDS("patternProperties"), "a schema for each pattern" },
	[FORM_DEPENDENCIES] = { WORDS("dependencies"), "a schema or a list for each name" },
	[FORM_ROOT_ONLY] = { WORDS("$id"), NULL },
	[FORM_UNSUPPORTED] = { WORDS("$dynamicRef", "$recursiveRef"), NULL },
};

/* Pairs of a keyword and another, without which it does nothing. */
static const char *const partners[][2] = {
	{ "then", "if" },
	{ "else", "if" },
	{ "minContains", "contains" },
	{ "maxContains", "contains" },
};

struct survey {
	const json_t *root;
	bool strict;
	struct schema_fault *fault;
	json_t *followed; /* the references so far, as keys */
	int depth;
};

#define FAULT(survey, value, ...)                                    \
	({                                                           \
		(survey)->fault->where = (value);                    \
		error_format(&(survey)->fault->why, 0, __VA_ARGS__); \
		false;                                               \
	})

static bool is_among(const char *word, const char *const *words)
{
	for (; word && *words; words++)
		if (!strcmp(word, *words))
			return true;
	return false;
}

static bool is_type_name(const json_t *value)
{
	return is_among(json_plain_string(value),
	                WORDS("object", "array", "string", "number", "integer", "boolean", "null"));
}

static bool are_names(const json_t *list, bool of_types)
{
	for (size_t i = 0; i < json_array_size(list); i++)
		if (!json_plain_string(json_array_get(list, i)) ||
		    (of_types && !is_type_name(json_array_get(list, i))))
			return false;
	return json_is_array(list);
}

static bool has_outline(const struct survey *survey, enum form form, const json_t *value)
{
	double number = json_number_value(value);

	switch (form) {
	case FORM_FLAG:
		return json_is_boolean(value);
	case FORM_NUMBER:
		return json_is_number(value);
	case FORM_POSITIVE:
		return number > 0;
	case FORM_COUNT:
		return json_is_number(value) && number >= 0 &&
		       (number > (double)JSON_INTEGER_MAX || number == (double)(int64_t)number);
	case FORM_LIST:
		return json_is_array(value);
	case FORM_NAMES:
		return are_names(value, false);
	case FORM_TYPES:
		return is_type_name(value) || are_names(value, true);
	case FORM_PATTERN:
		return json_is_string(value);
	case FORM_REFERENCE:
		return schema_resolve(survey->root, json_plain_string(value) ?: "");
	case FORM_SCHEMAS:
		return json_array_size(value);
	case FORM_NAMES_BY_NAME:
	case FORM_SCHEMAS_BY_NAME:
	case FORM_SCHEMAS_BY_PATTERN:
	case FORM_DEPENDENCIES:
		return json_is_object(value);
	default:
		return true;
	}
}

static bool survey_schema(struct survey *survey, const json_t *schema);

static bool survey_pattern(struct survey *survey, const json_t *where, const char *text,
                           size_t size)
{
	_cleanup_(pattern_freep) struct pattern *pattern =
		pattern_compile(text, size, &survey->fault->why);

	survey->fault->where = where;
	return pattern;
}

static bool survey_members(struct survey *survey, enum form form, const json_t *value)
{
	const char *key;
	json_t *member;
	size_t i;

	json_array_foreach(value, i, member)
		if (!survey_schema(survey, member))
			return false;
	json_object_foreach((json_t *)value, key, member) {
		bool names = form == FORM_NAMES_BY_NAME ||
		             (form == FORM_DEPENDENCIES && json_is_array(member));

		if (names && !are_names(member, false))
			return FAULT(survey, member, "'%.80s' takes a list of names", key);
		if (form == FORM_SCHEMAS_BY_PATTERN &&
		    !survey_pattern(survey, member, key, strlen(key)))
			return false;
		if (!names && !survey_schema(survey, member))
			return false;
	}
	return true;
}

/* It may lead to where no schema was expected. */
static bool survey_reference(struct survey *survey, const char *reference)
{
	if (json_object_get(survey->followed, reference))
		return true;
	json_object_set_new(survey->followed, reference, json_true());
	return survey_schema(survey, schema_resolve(survey->root, reference));
}

static bool refuse_unknown(struct survey *survey, const char *keyword, const json_t *value)
{
	if (!strcmp(keyword, "format"))
		return FAULT(survey, value, "'format' checks nothing; write a 'pattern'");
	for (size_t i = 0; i < ARRAY_SIZE(forms); i++) {
		const char *nearest = text_nearest(keyword, forms[i].keywords);

		if (nearest)
			return FAULT(survey, value, "unknown keyword '%.80s'; did you mean '%s'?",
			             keyword, nearest);
	}
	return FAULT(survey, value, "unknown keyword '%.80s'", keyword);
}

static bool survey_keyword(struct survey *survey, const json_t *schema, const char *keyword,
                           const json_t *value)
{
	enum form form = 0;

	while (form < FORM_UNKNOWN && !is_among(keyword, forms[form].keywords))
		form++;
	if (form == FORM_UNKNOWN)
		return !survey->strict || refuse_unknown(survey, keyword, value);
	if (form == FORM_UNSUPPORTED || (form == FORM_ROOT_ONLY && schema != survey->root))
		return FAULT(survey, value, "'%s' is not supported here", keyword);
	if (!has_outline(survey, form, value))
		return FAULT(survey, value, "'%s' takes %s", keyword, forms[form].wanted);
	if (form == FORM_PATTERN)
		return survey_pattern(survey, value, json_string_value(value),
		                      json_string_length(value));
	if (form == FORM_REFERENCE)
		return survey_reference(survey, json_string_value(value));
	if (form == FORM_SCHEMA || (form == FORM_SCHEMA_OR_SCHEMAS && !json_is_array(value)))
		return survey_schema(survey, value);
	if (form == FORM_NAMES_BY_NAME || (form >= FORM_SCHEMAS && form <= FORM_DEPENDENCIES))
		return survey_members(survey, form, value);
	return true;
}

static bool survey_partners(struct survey *survey, const json_t *schema)
{
	bool tuple = json_is_array(json_object_get(schema, "items"));

	if (tuple && json_object_get(schema, "prefixItems"))
		return FAULT(survey, schema, "beside 'prefixItems', 'items' takes one schema");
	if (!survey->strict)
		return true;
	if (!tuple && json_object_get(schema, "additionalItems"))
		return FAULT(survey, schema, "'additionalItems' does nothing here; write 'items'");
	for (size_t i = 0; i < ARRAY_SIZE(partners); i++)
		if (json_object_get(schema, partners[i][0]) &&
		    !json_object_get(schema, partners[i][1]))
			return FAULT(survey, schema, "'%s' does nothing without '%s'",
			             partners[i][0], partners[i][1]);
	return true;
}

static bool survey_schema(struct survey *survey, const json_t *schema)
{
	const char *keyword;
	json_t *value;

	if (!json_is_object(schema) && !json_is_boolean(schema))
		return FAULT(survey, schema, "a schema is 'keyword: value' pairs, true or false");
	if (++survey->depth > SCHEMA_DEPTH_MAX)
		return FAULT(survey, schema, "the schema is over %d levels deep", SCHEMA_DEPTH_MAX);
	json_object_foreach((json_t *)schema, keyword, value)
		if (!survey_keyword(survey, schema, keyword, value))
			return false;
	survey->depth--;
	return survey_partners(survey, schema);
}

bool schema_is_sound(const json_t *schema, bool strict, struct schema_fault *fault)
{
	json_auto_t *followed = json_object();
	struct survey survey = { schema, strict, fault, followed, 0 };

	return survey_schema(&survey, schema);
}
