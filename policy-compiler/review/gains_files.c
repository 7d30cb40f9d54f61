/* SPDX-License-Identifier: Apache-2.0 */
#include "base/alloc.h"
#include "policy-compiler/meeting.h"
#include "policy-compiler/review/gains.h"
#include "policy-compiler/values.h"

/* A gain for each entry of `list` that neither of the others covers. */
static void gain_outside(const struct comparison *both, const char *key, const char *verb,
                         const struct path_rules *list, const struct path_rules *other,
                         const struct path_rules *denied)
{
	for (size_t i = 0; i < list->count; i++) {
		const struct path_rule *rule = &list->rules[i];
		_cleanup_free_ char *words = words_for_path(rule->path);

		if (!path_rules_covering(other, rule->path) &&
		    !path_rules_covering(denied, rule->path))
			remarks_add(both->gains, key, &rule->place, "%s %s", verb, words);
	}
}

/* The rule whose mask hides the attempts on all that is below it. */
static const struct path_rule *outermost(const struct path_rules *list, const char *path)
{
	const struct path_rule *rule = path_rules_covering(list, path);
	_cleanup_free_ char *above = xstrdup(path);

	for (char *slash; (slash = strrchr(above, '/'));) {
		*slash = '\0';
		rule = path_rules_covering(list, above) ?: rule;
	}
	return rule;
}

static void gain_if_milder(const struct comparison *both, const char *path)
{
	const struct path_rules *base = &both->base->denied_files,
				*own = &both->policy->denied_files;
	const struct path_rule *const pairs[][2] = {
		{ path_rules_covering(base, path), path_rules_covering(own, path) },
		{ outermost(base, path), outermost(own, path) },
	};
	_cleanup_free_ char *words = words_for_path(path);
	bool inside = policy_path_in_workspace(path);

	for (size_t i = 0; i < ARRAY_SIZE(pairs); i++)
		if (pairs[i][0] && pairs[i][1] &&
		    policy_file_action(both->policy, pairs[i][1], inside) <
		            policy_file_action(both->base, pairs[i][0], inside))
			return remarks_add(both->gains, "files.on_violation", &pairs[i][1]->place,
			                   "try to open %s without being killed", words);
}

static void gains_in_kills(const struct comparison *both)
{
	const struct policy *base = both->base, *own = both->policy;

	for (size_t i = 0; i < base->denied_files.count; i++)
		gain_if_milder(both, base->denied_files.rules[i].path);
	for (size_t i = 0; i < own->denied_files.count; i++) {
		const char *path = own->denied_files.rules[i].path;
		const struct path_rule *over = path_rules_covering(&base->denied_files, path);

		if (over && strcmp(over->path, path) != 0)
			gain_if_milder(both, path);
	}
	for (size_t i = 0; i < base->denied_programs.count; i++) {
		const char *path = base->denied_programs.rules[i].path;
		const struct path_rule *hiding = outermost(&own->denied_files, path);

		if (hiding && !path_rules_covering(&own->denied_programs, path) &&
		    policy_file_action(own, hiding, false) < base->exec_action)
			remarks_add(both->gains, "files.on_violation", &hiding->place,
			            "try to run %s without being killed", path);
	}
}

void gains_in_files(const struct comparison *both)
{
	const struct policy *base = both->base, *own = both->policy;
	const struct path_rules none = {};

	gain_outside(both, "files.deny", "open", &base->denied_files, &own->denied_files, &none);
	gain_outside(both, "files.read_only", "change", &base->read_only_files,
	             &own->read_only_files, &own->denied_files);
	gain_outside(both, "files.toolchains", "read the host's", &own->toolchains,
	             &base->toolchains, &own->denied_files);
	gains_in_kills(both);
	gain_outside(both, "exec.deny", "run", &base->denied_programs, &own->denied_programs,
	             &own->denied_files);
	if (base->allowed_programs.count && !own->allowed_programs.count)
		remarks_add(both->gains, "exec.allow", NULL, "run any program that is not denied");
	else if (base->allowed_programs.count)
		gain_outside(both, "exec.allow", "run", &own->allowed_programs,
		             &base->allowed_programs, &own->denied_programs);
	if (own->exec_action < base->exec_action &&
	    (own->denied_programs.count || own->allowed_programs.count))
		remarks_add(both->gains, "exec.on_violation", NULL,
		            "try forbidden programs without being killed");
}
