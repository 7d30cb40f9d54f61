/* SPDX-License-Identifier: Apache-2.0 */
/* What this host lacks for a confidential guest. The plugin refuses a run for the same reasons. */
#include "agent/doctor/doctor.h"
#include "agent/paths/paths.h"
#include "agent/sandbox/runtime.h"
#include "agent/template/kit.h"
#include "base/cleanup.h"
#include "base/json_text.h"

static void add_reason(void *reasons, const char *reason)
{
	json_array_append_new(reasons, json_escaped(reason));
}

json_t *doctor_check_confidential(void)
{
	static const struct {
		const char *name;
		uint32_t kind;
	} platforms[] = { { "snp", CORPOCLAW_PROTECTION_SNP },
		          { "tdx", CORPOCLAW_PROTECTION_TDX } };
	const struct corpoclaw_plugin *plugin = NULL;
	_cleanup_free_ char *kernel = NULL;
	json_t *findings = json_array();
	struct error err;

	runtime_load(paths_lib_dir(), "qemu", &plugin, &err);
	kit_find_kernel(paths_lib_dir(), &kernel, NULL);
	for (size_t i = 0; i < ARRAY_SIZE(platforms); i++) {
		const struct corpoclaw_protection protection = { .size = sizeof(protection),
			                                         .kind = platforms[i].kind };
		json_t *reasons = json_array();

		if (!plugin)
			add_reason(reasons, err.message);
		else if (plugin->list_missing)
			plugin->list_missing(&protection, kernel, add_reason, reasons);
		else
			add_reason(reasons, "the qemu plugin is too old; install CorpoClaw again");
		json_array_append_new(findings,
		                      json_pack("{s:s, s:b, s:o}", "name", platforms[i].name, "ok",
		                                !json_array_size(reasons), "missing", reasons));
	}
	return findings;
}
