/* SPDX-License-Identifier: Apache-2.0 */
/*
 * What a VM plugin and the init of its guest say to each other. A template holds the init of the
 * release that made it, so numbers here are never reused, and an unknown field is passed over.
 */
#pragma once

#include "schemas/init_protocol.h"

#define GUEST_PROTOCOL_VERSION 1

/* A VMM appends its own, and one of the two GUEST_CHANNEL_* words. */
#define VM_KERNEL_ARGUMENTS                                                     \
	"console=ttyS0 loglevel=3 panic=-1 oops=panic reboot=k no_timer_check " \
	"lsm=landlock,bpf audit=0 cryptomgr.notests"

/* One of these goes on the kernel's command line, and reaches init as its environment. */
#define GUEST_CHANNEL_SERIAL "channel=serial" /* the only virtio-serial port */
#define GUEST_CHANNEL_VSOCK "channel=vsock"   /* init listens, and the host connects */
#define GUEST_VSOCK_PORT 1024

/* The initramfs. The modules are uncompressed, and are loaded in the order of their names. */
#define GUEST_INIT "/init"
#define GUEST_SANDBOX_INIT "/sandbox-init"
#define GUEST_SENSOR "/sensor"
#define GUEST_MODULES "/modules"

/* Where the command's root is put together, and the cgroup of all that is the workload's. */
#define GUEST_ROOT "/sysroot"
#define GUEST_VIEW "/view" /* the host's files, where the root is a disk */
#define GUEST_CGROUP "/sys/fs/cgroup/workload"
/*
 * In the root disk: programs that each clone runs, in the order of their names, before its command.
 */
#define GUEST_CLONE_HOOKS "/etc/corpoclaw/clone.d"
/* Likewise for a guest with a PCI device: they load its driver. */
#define GUEST_DEVICE_HOOKS "/etc/corpoclaw/devices.d"

/* The byte streams on the channel. */
enum guest_stream {
	STREAM_CONTROL, /* orders to the guest; from it, a struct init_message at a time */
	STREAM_STDIN,
	STREAM_STDOUT,
	STREAM_STDERR,
	STREAM_FILES,
	STREAM_SENSOR,
	STREAM_EXECS, /* an older guest takes it for a bad frame: see INIT_STARTED */
	STREAM_COUNT,
};

#define FUSE_DATA_MAX (128u << 10) /* of one read or write */
#define FUSE_MESSAGE_MAX (FUSE_DATA_MAX + 4096)

/*
 * Init starts the sensor at boot, with two descriptors. On the first, a SOCK_SEQPACKET socket, each
 * request is one byte and is answered with an int: 0 or a negative errno. The sensor also answers
 * once unasked, when its programs are loaded. It explains a failure on standard error.
 */
enum {
	SENSOR_FD_REQUESTS = 3,
	SENSOR_FD_RECORDS, /* a stream socket that becomes STREAM_SENSOR between ARM and FINISH */
};

enum sensor_request {
	/*
	 * Comes with a file of the spec's sensor_rules. GUEST_ROOT is whole, and the command next.
	 */
	SENSOR_REQUEST_ARM = 1,
	/*
	 * The command has ended: write all that is left, and the end. After a snapshot, ARM comes
	 * again.
	 */
	SENSOR_REQUEST_FINISH,
};
