/* SPDX-License-Identifier: Apache-2.0 */
/* The keywords for the members of arrays and objects. */
#include <string.h>

#include "policy-compiler/json/trial.h"

/* A member has a key, or else an index. */
static bool member_fits(struct trial *trial, const json_t *schema, const json_t *member,
                        const char *key, size_t index)
{
	size_t outside = trial->path.size;
	bool fits;

	if (key)
		buffer_printf(&trial->path, "/%.80s", key);
	else
		buffer_printf(&trial->path, "/%zu", index);
	fits = trial_fits(trial, schema, member, NULL);
	buffer_truncate(&trial->path, outside);
	return fits;
}

static bool fits_contains(struct trial *trial, const json_t *schema, const json_t *array,
                          bool *seen)
{
	const json_t *wanted = json_object_get(schema, "contains");
	size_t count = 0;

	if (!wanted)
		return true;
	for (size_t i = 0; i < json_array_size(array) && !trial->halt; i++) {
		bool fits = trial_ask(trial, wanted, json_array_get(array, i), NULL);

		count += fits;
		if (seen)
			seen[i] |= fits;
	}
	if (!count && !json_object_get(schema, "minContains"))
		return trial_miss(trial, "has no item that fits 'contains'");
	return trial_count(trial, schema, "minContains", "maxContains", count,
	                   "items that fit 'contains'");
}

bool trial_fits_array(struct trial *trial, const json_t *schema, const json_t *array, bool *seen)
{
	const json_t *first = json_object_get(schema, "prefixItems");
	const json_t *rest = json_object_get(schema, "items");
	const json_t *unseen = json_object_get(schema, "unevaluatedItems");

	if (json_is_array(rest)) {
		first = rest;
		rest = json_object_get(schema, "additionalItems");
	}
	if (!trial_count(trial, schema, "minItems", "maxItems", json_array_size(array), "items") ||
	    !fits_contains(trial, schema, array, seen))
		return false;
	for (size_t i = 0; i < json_array_size(array); i++) {
		const json_t *rule = json_array_get(first, i) ?: rest;

		if (!rule && seen && !seen[i])
			rule = unseen;
		if (rule && !member_fits(trial, rule, json_array_get(array, i), NULL, i))
			return false;
		if (rule && seen)
			seen[i] = true;
	}
	return true;
}

static bool has_keys(struct trial *trial, const json_t *names, const json_t *object)
{
	if (!trial_spend(trial, json_array_size(names)))
		return false;
	for (size_t i = 0; i < json_array_size(names); i++) {
		const char *name = json_string_value(json_array_get(names, i));

		if (!json_object_get(object, name))
			return trial_miss(trial, "'%.80s' is missing", name);
	}
	return true;
}

static bool fits_dependencies(struct trial *trial, json_t *rules, const json_t *object, bool *seen)
{
	const char *key;
	json_t *rule;

	if (!trial_spend(trial, json_object_size(rules)))
		return false;
	json_object_foreach(rules, key, rule)
		if (json_object_get(object, key) &&
		    !(json_is_array(rule) ? has_keys(trial, rule, object)
		                          : trial_fits(trial, rule, object, seen)))
			return false;
	return true;
}

static bool is_no_twin_of(struct trial *trial, const char *key, const char *name)
{
	if (json_keys_alike(key, name) && strcmp(key, name) != 0)
		return trial_halt(trial, EINVAL, "'%.80s' must be spelt '%.80s'", key, name);
	return trial_spend(trial, 1);
}

/* A server that ignores case would read `Path` as the `path` that was never checked. */
static bool is_no_twin(struct trial *trial, const json_t *schema, const char *key)
{
	static const char *const maps[] = { "properties", "dependencies", "dependentRequired",
		                            "dependentSchemas" };
	const char *name;
	json_t *entry;
	size_t i;

	for (i = 0; i < ARRAY_SIZE(maps); i++)
		json_object_foreach(json_object_get(schema, maps[i]), name, entry)
			if (!is_no_twin_of(trial, key, name))
				return false;
	json_array_foreach(json_object_get(schema, "required"), i, entry)
		if (!is_no_twin_of(trial, key, json_string_value(entry)))
			return false;
	return true;
}

static bool fits_property(struct trial *trial, const json_t *schema, const char *key,
                          const json_t *member, bool *seen)
{
	json_t *rule = json_object_get(json_object_get(schema, "properties"), key);
	bool ruled = rule;
	const char *pattern;

	if (rule && !member_fits(trial, rule, member, key, 0))
		return false;
	json_object_foreach(json_object_get(schema, "patternProperties"), pattern, rule) {
		if (!trial_matches(trial, pattern, strlen(pattern), key, strlen(key)))
			continue;
		ruled = true;
		if (!member_fits(trial, rule, member, key, 0))
			return false;
	}
	rule = ruled ? NULL : json_object_get(schema, "additionalProperties");
	if (!ruled && !rule && seen && !*seen)
		rule = json_object_get(schema, "unevaluatedProperties");
	if (seen)
		*seen |= ruled || rule;
	return !rule || member_fits(trial, rule, member, key, 0);
}

bool trial_fits_object(struct trial *trial, const json_t *schema, const json_t *object, bool *seen)
{
	static const char *const dependencies[] = { "dependentRequired", "dependentSchemas",
		                                    "dependencies" };
	const json_t *names = json_object_get(schema, "propertyNames");
	const char *key;
	json_t *member;

	json_object_foreach((json_t *)object, key, member)
		if (!trial_spend(trial, strlen(key) / 16) ||
		    (!json_object_get(json_object_get(schema, "properties"), key) &&
		     !is_no_twin(trial, schema, key)))
			return false;
	if (!has_keys(trial, json_object_get(schema, "required"), object) ||
	    !trial_count(trial, schema, "minProperties", "maxProperties", json_object_size(object),
	                 "keys"))
		return false;
	for (size_t i = 0; i < ARRAY_SIZE(dependencies); i++)
		if (!fits_dependencies(trial, json_object_get(schema, dependencies[i]), object,
		                       seen))
			return false;
	json_object_foreach((json_t *)object, key, member) {
		json_auto_t *name = names ? json_string(key) : NULL;

		if ((names && !member_fits(trial, names, name, key, 0)) ||
		    !fits_property(trial, schema, key, member, seen))
			return false;
		if (seen)
			seen++;
	}
	return true;
}
