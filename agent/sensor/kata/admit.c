/* SPDX-License-Identifier: Apache-2.0 */
/* A container that waits at the gate: its mounts are whole, and none of its code has run. */
#include <fcntl.h>

#include "agent/pod/cgroups.h"
#include "agent/pod/places.h"
#include "agent/sensor/kata/pod_sensor.h"
#include "base/alloc.h"
#include "base/file.h"

static int mark(struct pod_sensor *sensor, pid_t pid, const struct container_spec *spec,
                struct rootfs *marked, struct error *err)
{
	_cleanup_free_ char *root = xasprintf("/proc/%d/root", pid);
	_cleanup_(rule_lists_free) struct rule_lists lists = {};
	_cleanup_(places_free) struct places places = {};
	int r;

	rule_lists_sort(sensor->rules->in_containers, sensor->rules->n_in_containers, &lists);
	places_start(&places, spec, root);
	for (size_t i = 0; i < ARRAY_SIZE(lists.paths); i++)
		places_expand(&places, i, &lists.paths[i]);
	r = places_check_volumes(&places, spec, root, err)
	            ?: places_find_targets(&places, root, marked, err);
	return r ?: rule_lists_mark(&lists, marked, &sensor->core.enforcer, err);
}

static Corpoclaw__SandboxRecord owner_of(const struct pod_sensor *sensor)
{
	return (Corpoclaw__SandboxRecord){ .pins = SENSOR_PINS,
		                           .cgroup_id = sensor->core.enforcer.cgroup_id };
}

static void record_free(Corpoclaw__PodContainer *record)
{
	free(record->id);
	free(record->cgroup);
}

/* Containers share marks, so these go only when all that came earlier have ended. */
static void release_if_idle(struct pod_sensor *sensor)
{
	const Corpoclaw__SandboxRecord owner = owner_of(sensor);

	for (size_t i = 0; i < sensor->container_count; i++)
		if (container_cgroup_is_populated(&sensor->containers[i].record))
			return;
	for (size_t i = 0; i < sensor->container_count; i++)
		container_cgroup_forget(&owner, &sensor->containers[i].record);
	kernel_clear_marks(&sensor->core);
	while (sensor->container_count) {
		struct admitted *ended = &sensor->containers[--sensor->container_count];

		rootfs_free_targets(&ended->marked);
		record_free(&ended->record);
	}
	free(TAKE_PTR(sensor->containers));
}

/* Its cgroup and its bundle both have its id in their names. */
static int identify(const struct pod_sensor *sensor, pid_t pid, Corpoclaw__PodContainer *out,
                    struct error *err)
{
	_cleanup_closedir_ DIR *listing = opendir(sensor->bundles);
	const struct dirent *entry;

	while (listing && (entry = readdir(listing))) {
		free(out->id);
		out->id = xstrdup(entry->d_name);
		if (container_cgroup_find(pid, NULL, out, NULL) == 0)
			return 0;
	}
	return error_set(err, ESRCH, "process %d is in the cgroup of no container in %s", pid,
	                 sensor->bundles);
}

static int guard(struct pod_sensor *sensor, pid_t pid, Corpoclaw__PodContainer *record,
                 struct error *err)
{
	_cleanup_free_ char *path = xasprintf("%s/%s/config.json", sensor->bundles, record->id);
	_cleanup_(container_spec_free) struct container_spec spec = {};
	const Corpoclaw__SandboxRecord owner = owner_of(sensor);
	_cleanup_buffer_ struct buffer text = {};
	struct admitted *container;
	int r = file_read(AT_FDCWD, path, CONTAINER_SPEC_MAX, &text);

	if (r < 0)
		return error_errno(err, r, "cannot read %s", path);
	r = container_spec_parse(text.data, text.size, &spec, err);
	if (!r && !sensor->rules->privileged)
		r = container_spec_check_confined(&spec, err);
	if (r < 0)
		return r;
	release_if_idle(sensor);
	container = ARRAY_PUSH(sensor->containers, sensor->container_count);
	*container = (struct admitted){ .record = { .id = xstrdup(record->id),
		                                    .cgroup = xstrdup(record->cgroup),
		                                    .cgroup_id = record->cgroup_id } };
	if (sensor->rules->n_in_containers)
		r = mark(sensor, pid, &spec, &container->marked, err);
	if (r < 0)
		return r;
	r = container_cgroup_register(&owner, record);
	return r < 0 ? error_errno(err, r, "cannot bring its cgroup under the policy") : 0;
}

int container_admit(struct pod_sensor *sensor, pid_t pid, struct error *err)
{
	_cleanup_(record_free) Corpoclaw__PodContainer record = {};
	int r = identify(sensor, pid, &record, err);

	if (r < 0)
		return r;
	if (!strcmp(record.id, sensor->rules->pod_id))
		gate_spare(sensor, record.cgroup_id);
	else
		r = guard(sensor, pid, &record, err);
	return r < 0 ? error_wrap(err, r, "container %s", record.id) : 0;
}
