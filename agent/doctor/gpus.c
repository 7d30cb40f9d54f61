/* SPDX-License-Identifier: Apache-2.0 */
/* A GPU is a fault only if the operator lends it, and no mechanism that they allow could. */
#include "agent/daemon/config.h"
#include "agent/doctor/doctor.h"
#include "agent/gpu/inventory.h"

/* The first that does not pass by itself, or NULL. */
static const json_t *lasting_obstacle(const json_t *mechanism)
{
	const json_t *obstacle;
	size_t i;

	json_array_foreach(json_object_get(mechanism, "obstacles"), i, obstacle) {
		const char *kind = json_member_text(obstacle, "kind");

		if (strcmp(kind, "lent") != 0 && strcmp(kind, "returning") != 0)
			return obstacle;
	}
	return NULL;
}

static json_t *judge(const json_t *gpu)
{
	_cleanup_buffer_ struct buffer detail = {};
	const char *fix = NULL;
	bool usable = false;

	buffer_printf(&detail, "%s",
	              *json_member_text(gpu, "model") ? json_member_text(gpu, "model") : "?");
	for (enum gpu_mechanism by = 0; by < GPU_MECHANISMS; by++) {
		const json_t *mechanism = json_object_get(gpu, gpu_mechanism_name(by));
		const json_t *obstacle = lasting_obstacle(mechanism);

		if (!json_array_size(json_object_get(mechanism, "tenants")))
			continue;
		usable |= !obstacle;
		fix = fix ?: json_member_text(obstacle, "fix");
		if (obstacle)
			buffer_printf(&detail, "; not by %s, as %s", gpu_mechanism_name(by),
			              json_member_text(obstacle, "reason"));
		else
			buffer_printf(&detail, "; lent by %s%s", gpu_mechanism_name(by),
			              by == GPU_NVPROXY ? ", which trusts the host's driver" : "");
	}
	if (!fix)
		buffer_printf(&detail, "; no tenant may borrow it");
	return doctor_finding(json_member_text(gpu, "address"), usable || !fix, detail.data,
	                      fix ?: "");
}

json_t *doctor_check_gpus(const char *configuration, const char *state_dir)
{
	_cleanup_(config_free) struct config config = {};
	json_t *findings = json_array();
	json_auto_t *gpus = NULL;

	/* The sinks' section tells of a configuration that cannot be read. */
	config_load(configuration, &config, &(struct error){});
	gpus = gpu_inventory(&config.gpus, state_dir);
	for (size_t i = 0; i < json_array_size(gpus); i++)
		json_array_append_new(findings, judge(json_array_get(gpus, i)));
	return findings;
}
