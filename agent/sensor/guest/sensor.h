/* SPDX-License-Identifier: Apache-2.0 */
/* The sensor in a guest: the host's own hooks, with one sandbox, whose events go to the host. */
#pragma once

#include <time.h>

#include "agent/enforce/enforcer.h"
#include "agent/rootfs/rootfs.h"
#include "base/strings.h"
#include "schemas/guest_protocol.h"
#include "schemas/guest_sensor.pb-c.h"

#define SENSOR_PINS "/sys/fs/bpf/sensor"
#define RULES_SIZE_MAX (64u << 20)

struct guest_sensor {
	struct enforcer enforcer; /* its slot is 0, and it has no link */
	struct ring_buffer *ring;
	int cgroups_map;
	int init_fd; /* GUEST_SANDBOX_INIT, or negative */
	int records_fd;
	struct timespec pins_changed;

	/* From ARM to FINISH. */
	bool guards_pod;
	bool armed;
	int heartbeat_ms;
	int *held; /* marked inodes, which have to stay alive */
	size_t held_count;
	struct rootfs disk;
	bool saw_init;
	bool told_cause;
	struct buffer output;
};

/* The policy's paths, in the lists that rootfs_options has. */
struct rule_lists {
	struct strings paths[ROOTFS_LIBRARIES];
	struct file_mark (*marks)[ROOTFS_LIBRARIES]; /* by a path's index, and then its list */
};

/* kernel.c */
int kernel_load(struct guest_sensor *sensor, const char *workload_cgroup, struct error *err);
/* No honest load in the guest may keep a heartbeat from the host. */
int kernel_raise_priority(struct error *err);
/* Puts the workload's cgroup in the hooks' scope, under the marks and settings as they are. */
void kernel_arm(struct guest_sensor *sensor);
/* Takes it out again. The latch keeps its cause. */
void kernel_disarm(struct guest_sensor *sensor);
void kernel_clear_marks(struct guest_sensor *sensor);
/* Back to no marks and a fresh latch. */
int kernel_reset(struct guest_sensor *sensor);
/* False if the guest's root has visibly unhooked the programs. */
bool kernel_is_intact(const struct guest_sensor *sensor);

/* rules.c */
int rules_install(struct guest_sensor *sensor, int fd, struct error *err);
/* NULL if they are damaged, or too new. */
Guest__Rules *rules_unpack(const struct buffer *encoded);
/* All but the paths. */
int rules_apply_settings(struct guest_sensor *sensor, const Guest__Rules *rules, struct error *err);
/* Lets go of the workload's files. */
void rules_release(struct guest_sensor *sensor);
/* For paths that the guest has to look up itself. `out` starts zeroed. */
void rule_lists_sort(Guest__Path *const *paths, size_t count, struct rule_lists *out);
/* Marks the targets that were found for the lists' paths. */
int rule_lists_mark(const struct rule_lists *lists, const struct rootfs *found,
                    struct enforcer *enforcer, struct error *err);
void rule_lists_free(struct rule_lists *lists);

/* records.c: these wait for the host, and meanwhile the kernel counts what it loses. */
/* A ring_buffer_sample_fn. */
int records_take_event(void *context, void *data, size_t size);
/* Sends the events so far, and then `record` unless it is NULL. */
int records_send(struct guest_sensor *sensor, const Guest__Record *record);
int records_send_bare(struct guest_sensor *sensor, Guest__Record__TypeCase type);
