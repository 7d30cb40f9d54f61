/* SPDX-License-Identifier: Apache-2.0 */
/* What `--runtime auto` would pick: the same tree, with the trials' findings for its facts. */
#include <string.h>

#include "agent/choice/tree.h"
#include "agent/doctor/doctor.h"
#include "agent/paths/paths.h"
#include "agent/sandbox/runtime.h"

static int has_passed(void *findings, const char *name, struct error *detail)
{
	const json_t *finding;
	size_t i;

	json_array_foreach(findings, i, finding)
		if (!strcmp(json_member_text(finding, "name"), name) && doctor_is_ok(finding) &&
		    strcmp(json_member_text(finding, "accel"), "tcg") != 0)
			return 0;
	return error_set(detail, ENODEV, "its trial failed");
}

static int probe(void *findings, const char *name, uint32_t *flags, struct error *detail)
{
	const struct corpoclaw_plugin *plugin;
	int r = has_passed(findings, name, detail)
	                ?: runtime_load(paths_lib_dir(), name, &plugin, detail);

	if (!r)
		*flags = plugin->flags;
	return r;
}

static json_t *pick(json_t *findings, enum policy_trust trust)
{
	_cleanup_(tree_decision_free) struct tree_decision decision = {};
	const struct policy policy = { .trust = trust };
	const struct tree_facts facts = { .policy = &policy,
		                          .runtime = "",
		                          .accel = "",
		                          .template = "",
		                          .context = findings,
		                          .probe = probe,
		                          .boots = has_passed };

	return tree_decide(&facts, &decision, NULL) < 0 ? json_null()
	                                                : json_string(decision.chosen->name);
}

json_t *doctor_pick_runtimes(json_t *findings)
{
	return json_pack("{s:o, s:o, s:o}", "internal", pick(findings, TRUST_INTERNAL), "agent",
	                 pick(findings, TRUST_AGENT), "untrusted", pick(findings, TRUST_UNTRUSTED));
}
