/* SPDX-License-Identifier: Apache-2.0 */
#include "base/alloc.h"
#include "policy-compiler/meeting.h"
#include "policy-compiler/review/gains.h"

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

static void gains_in_kills(const struct comparison *both)
{
	const struct path_rules *denied = &both->base->denied_files;

	for (size_t i = 0; i < denied->count; i++) {
		const struct path_rule *rule = &denied->rules[i];
		const struct path_rule *own =
			path_rules_covering(&both->policy->denied_files, rule->path);
		_cleanup_free_ char *words = words_for_path(rule->path);
		bool inside = !strchr("/~", *rule->path);

		if (own && policy_file_action(both->policy, own, inside) <
		                   policy_file_action(both->base, rule, inside))
			remarks_add(both->gains, "files.on_violation", &own->place,
			            "try to open %s without being killed", words);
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
