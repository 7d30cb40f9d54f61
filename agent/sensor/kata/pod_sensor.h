/* SPDX-License-Identifier: Apache-2.0 */
/* The sensor in a pod's guest, where another's agent starts the containers. */
#pragma once

#include "agent/sensor/guest/sensor.h"
#include "schemas/supervisor.pb-c.h"

struct admitted {
	Corpoclaw__PodContainer record; /* only its id and cgroup */
	struct rootfs marked;           /* keeps the inodes alive */
};

struct pod_sensor {
	struct guest_sensor core;
	const char *bundles; /* has each container's ID/config.json */
	struct gate_bpf *gate;
	struct ring_buffer *waiting;
	Guest__Rules *rules;
	struct admitted *containers;
	size_t container_count;
};

/* gate.c: from then on, no container under that cgroup gets past its first exec unasked. */
int gate_close(struct pod_sensor *sensor, const char *cgroup, struct error *err);
void gate_spare(struct pod_sensor *sensor, uint64_t cgroup_id);

/* admit.c: puts the process's container under the rules. */
int container_admit(struct pod_sensor *sensor, pid_t pid, struct error *err);
