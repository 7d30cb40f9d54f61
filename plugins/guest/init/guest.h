/* SPDX-License-Identifier: Apache-2.0 */
/* Process 1 of a virtual machine. It believes the host, which believes nothing that it says. */
#pragma once

#include <sys/types.h>

#include "base/strings.h"
#include "plugins/plugin.h"
#include "wire/order.h"

#define GUEST_STAGE "/stage" /* what each root gets as /dev and /sys */
/* Shown in place of the kernel's, which clones share. */
#define GUEST_BOOT_ID GUEST_STAGE "/boot_id"

struct guest {
	int children; /* a signalfd */
	int listener; /* vsock's, or -1 */
	int channel;
	int relay;
	int control;

	int sensor_requests;
	int sensor_records;
	int sensor_error; /* why it did not load */

	bool has_disks;
	struct strings shares; /* mounted on the root disk */

	/* The command. */
	uint64_t flags;
	int sandbox_init; /* its control socket, or -1 */
};

/* boot.c: the kernel's filesystems and modules. */
int boot_prepare(void);
/* Runs the caller ahead of the workload, which could else starve the heartbeat. */
void boot_take_priority(void);
/* Waits for a device that a module is still finding. */
int boot_await_path(const char *pattern, size_t count, struct strings *found);

/* channel.c: waits for the host, and starts a relay with STREAM_CONTROL. */
int channel_listen(struct guest *guest);
int channel_open(struct guest *guest);
void channel_close(struct guest *guest);
void channel_tell(const struct guest *guest, unsigned int type, unsigned int value,
                  unsigned int detail);
/* Tells the host that a step has failed, if `result` says so. Returns `result`. */
int channel_check(const struct guest *guest, enum guest_step step, int result);

/* sensor.c */
int sensor_spawn(struct guest *guest);
int sensor_ask(const struct guest *guest, enum sensor_request request, int fd);

/* wake.c */
int guest_wake(struct guest *guest, struct reader order);
int guest_park(struct guest *guest);
int guest_set_clock(struct reader order);

/* hooks.c: stops at the first that fails or is late, and names it on the console. */
int hooks_run(void);
int hooks_run_in(const char *folder, unsigned int patience_s);

/* devices.c: stages the nodes and the sysfs that the drivers have brought. */
int devices_show(void);

/* network.c */
int network_up(const struct corpoclaw_network *network);
int network_down(void);

/* sockets.c: ends each connection but the loopback's, as far as the kernel can. */
void sockets_abort(void);

/* root.c */
int root_mount_disks(void);
int root_mount_files(struct guest *guest, struct reader order);
void root_unmount_files(struct guest *guest);
/* Replaces a file in /etc. */
int root_write_etc(const char *name, const void *data, size_t size);

/* furnish.c: /proc, /sys and /dev. Without privilege, all that is root's in them is read-only. */
int furnish_prepare(void);
int furnish_root(bool privileged);

/* workload.c: its cgroup. */
int workload_create(void);
int workload_set_limits(uint64_t memory_bytes, uint64_t pids);
int workload_join(void);
int workload_freeze(bool frozen);
int workload_kill(void);
bool workload_ran_out_of_memory(void);

/* command.c */
int command_launch(struct guest *guest, struct reader order);
/* Call when guest->sandbox_init is readable. */
void command_hear(struct guest *guest);
