/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/cni/setup.h"
#include "agent/daemon/config.h"
#include "agent/doctor/doctor.h"
#include "base/cleanup.h"

static void add(json_t *findings, const char *name, bool ok, const char *detail, const char *fix)
{
	json_array_append_new(findings, doctor_finding(name, ok, detail, fix));
}

json_t *doctor_check_cni(const char *configuration, const char *state_dir)
{
	_cleanup_(installation_free) struct installation recorded = {};
	_cleanup_(setup_free) struct setup setup = { .state_dir = state_dir };
	_cleanup_(config_free) struct config config = {};
	json_t *findings = json_array();
	struct error err;
	int r = installation_read(state_dir, &recorded, &err);

	if (r == -ENOENT) {
		if (config_load(configuration, &config, &err) == 0 && config.pods.rules.count)
			add(findings, "cni", false,
			    "rules govern pods, but the plugin is not installed",
			    "run `corpoclaw cni install`");
		return findings;
	}
	if (setup_note(&setup, r ?: setup_open(&setup, true, &err), &err) == 0)
		setup_check(&setup);
	for (size_t i = 0; i < setup.problems.count; i++)
		add(findings, "cni", false, setup.problems.items[i], "run `corpoclaw cni install`");
	if (!setup.problems.count)
		add(findings, "cni", true,
		    setup.without_hook ? "last in each chain; no hook, so only pods' links are held"
		                       : "last in each chain, and each runtime has the hook",
		    "");
	return findings;
}
