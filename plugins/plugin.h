/* SPDX-License-Identifier: Apache-2.0 */
/*
 * The interface between CorpoClaw and a sandbox runtime. A plugin is a shared object, NAME.so, that
 * exports one `struct corpoclaw_plugin` under the name `corpoclaw_plugin`.
 *
 * Within one ABI version, structs only grow at their end; each carries its size, and a reader
 * treats what lies past it as zero. Functions return 0 or a negative errno.
 *
 * A plugin is called in the sandbox's supervisor: root, one thread, its own mount namespace, one
 * sandbox in its life. The supervisor owns the network, the cgroup, the mounts and the kill.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define CORPOCLAW_PLUGIN_ABI 1
#define CORPOCLAW_MESSAGE_SIZE 2048

/* A field that was added after the first release of its struct. */
#define CORPOCLAW_FIELD(pointer, field)                                                        \
	((pointer)->size >= offsetof(__typeof__(*(pointer)), field) + sizeof((pointer)->field) \
	         ? (pointer)->field                                                            \
	         : 0)

/* Where a failing call explains itself, with the fix if there is one. */
struct corpoclaw_message {
	char text[CORPOCLAW_MESSAGE_SIZE];
};

/*
 * A host path to bind into the sandbox, with the mounts below it. Its mount point exists already.
 * If `source` is `target` under the root, it is in place, and is listed to say that it is writable.
 */
struct corpoclaw_mount {
	size_t size;
	const char *source;
	const char *target;
	bool writable;
};

/* A file behind a mask. A plugin that serves the root can refuse it by its other hard links too. */
struct corpoclaw_denied_file {
	size_t size;
	uint64_t device; /* as stat() gives them */
	uint64_t inode;
	/* A path inside the root. Where the host watches, opening it tells of an attempt. */
	const char *mask;
};

/*
 * A runtime with a kernel of its own may have a sensor in there. It connects once to this
 * SOCK_SEQPACKET socket in private_dir, before the command starts, and stays until the sandbox is
 * gone. The plugin never reads what it sends: an unprivileged child of the supervisor does.
 */
#define CORPOCLAW_SENSOR_SOCKET "sensor.sock"

enum {
	CORPOCLAW_SENSOR_NONE,
	CORPOCLAW_SENSOR_GVISOR, /* the protocol of gVisor's remote trace sink */
	CORPOCLAW_SENSOR_GUEST,  /* ours in a guest: a byte stream, cut into packets anywhere */
};

enum {
	CORPOCLAW_SENSE_EXECS = 1 << 0,
	CORPOCLAW_SENSE_MODULE_CALLS = 1 << 1,
	CORPOCLAW_SENSE_FILES = 1 << 2, /* opens and execs that are refused */
	CORPOCLAW_SENSE_CONNECTS = 1 << 3,
};

/* A guest's end of the link. Numbers that are addresses are in network order. */
struct corpoclaw_network {
	size_t size;
	const char *tap; /* in the sandbox's network namespace; the VMM's id may open it */
	uint32_t mtu;
	uint8_t mac[6];
	uint8_t gateway_mac[6];
	uint8_t address4[4];
	uint8_t gateway4[4];
	uint8_t address6[16];
	uint8_t gateway6[16];
	uint8_t prefix4;
	uint8_t prefix6; /* 0: the link has no IPv6 */
};

/*
 * The group of every VMM. A template's files are readable by it, and shown to their own VMM alone.
 */
#define CORPOCLAW_VMM_GROUP 0x72000000u

enum {
	CORPOCLAW_PROTECTION_NONE,
	CORPOCLAW_PROTECTION_SNP, /* AMD SEV-SNP */
	CORPOCLAW_PROTECTION_TDX, /* Intel TDX */
};

#define CORPOCLAW_HOST_DATA_SIZE 32
#define CORPOCLAW_DISKS_MAX 8

/* A raw image. A guest finds it by its serial: "disk0" for the first of a list, and so on. */
struct corpoclaw_disk {
	size_t size;
	const char *path; /* the VMM's id or its group may open it */
	bool writable;
};

/* What keeps a guest's memory and registers from the host, and what goes into its evidence. */
struct corpoclaw_protection {
	size_t size;
	uint32_t kind;        /* CORPOCLAW_PROTECTION_* */
	const char *firmware; /* one file, measured; NULL for the distribution's */
	/* SNP's HOST_DATA, or the start of TDX's MRCONFIGID, whose rest is zero. */
	uint8_t host_data[CORPOCLAW_HOST_DATA_SIZE];
	/* Measured. They follow the plugin's own, after a space; NULL for none. */
	const char *kernel_arguments;
	const struct corpoclaw_disk *const *disks; /* after the machine's; NULL for none */
	const char *quote_socket; /* TDX's quote generation service; NULL for the usual path */
};

/* A virtual machine. The paths are the host's, and a VMM is never told them. */
struct corpoclaw_machine {
	size_t size;
	bool emulate; /* in software, without KVM */
	uint32_t cpus;
	uint64_t memory_bytes; /* a whole number of MiB */
	const char *kernel;    /* an uncompressed ELF file; with `protection`, a bzImage */
	const char *initramfs;
	/* Raw images. Both are NULL if the guest's root is the spec's. */
	const char *root_disk; /* shared, and never written */
	const char *own_disk;  /* this machine's alone, and the VMM's id owns it */
	/* Folders whose files are the plugin's own. At most one is set. */
	const char *restore_from; /* shared, and never written */
	const char *save_to;      /* empty; where save() will be asked to write */
	const struct corpoclaw_network *network;
	bool waits; /* in a pool, so time that is spent before ready() costs no run anything */

	/*
	 * With either of these the machine boots cold under KVM or not at all: it is never saved,
	 * restored or pooled. Only the devices go with `emulate` too.
	 *
	 * For CORPOCLAW_CAN_PASS_PCI: functions such as "0000:01:00.0", ending with NULL. The
	 * caller has bound them to vfio-pci, and takes them back after destroy().
	 */
	const char *const *pci_devices;
	const struct corpoclaw_protection *protection; /* for CORPOCLAW_CAN_PROTECT; or NULL */
};

/* Everything in it stays valid until destroy(). Lists of pointers end with NULL. */
struct corpoclaw_spec {
	size_t size;
	const char *id;
	const char *lib_dir;     /* holds the in-sandbox `init` */
	const char *private_dir; /* for the plugin's own files; gone with the supervisor */

	const char *root; /* shown read-only; has /proc, /dev and /sys to mount on */
	const struct corpoclaw_mount *const *mounts; /* in order */
	const char *const *denied_paths; /* masked already; deny them again if you can */

	const char *const *argv;
	const char *const *environment;
	const char *directory;
	uint32_t uid; /* of the command, inside */
	uint32_t gid;
	/*
	 * Outside, the command is host_id and the sandbox's root is host_id + 1, both as user and
	 * as group. No other id is mapped, and if the command is root the second is not needed.
	 */
	uint32_t host_id;

	int netns_fd; /* wired and filtered; its link is eth0 */
	/*
	 * The sandbox's cgroup v2 folder. It has two children: `runtime`, where spawn() puts a
	 * process, and `workload`, where the host's file and kernel rules apply.
	 */
	const char *cgroup_dir;
	uint64_t pids_limit;   /* 0 for none. The cgroup has these two limits already, raised by */
	uint64_t memory_limit; /* the plugin's overheads. */
	uint64_t socket_families; /* bit N: address family N may be used */
	bool kill_on_module_call; /* else it only fails */

	/* Pipes, owned by host_id. The caller closes its copies after start(). */
	int stdio[3];
	/*
	 * With `terminal` the command gets one; stdio[0] then carries keys to it and stdio[1] its
	 * screen. Standard error goes to it too if stdio[2] is -1.
	 */
	bool terminal;
	uint16_t rows;
	uint16_t columns;

	void *context;
	/* fork(), into the sandbox's cgroup and under its limits. Returns the pid, 0 or -errno. */
	int (*spawn)(void *context);
	/* Says during start() what holds a rule. `limitation` is NULL when it holds in full. */
	void (*report_mechanism)(void *context, const char *rule, const char *mechanism,
	                         const char *limitation);
	/*
	 * Called once by start(), after the last report_mechanism() and before the command's first
	 * instruction. If it fails, so does start().
	 */
	int (*commit)(void *context);

	uint32_t sensor_topics; /* CORPOCLAW_SENSE_*. If 0, nobody listens. */
	/* No writable mount is the host's own, so a setuid or setgid bit does no harm. */
	bool allow_setid_bits;

	/*
	 * The rest is for a plugin with CORPOCLAW_IS_MACHINE. Its VMM is host_id + 1. At boot()
	 * only id, lib_dir, private_dir, host_id, netns_fd, cgroup_dir, context, spawn, machine and
	 * the two calls below are set, and launch() gets the same struct with the rest filled in.
	 */
	const struct corpoclaw_machine *machine;
	/*
	 * Where the host has BPF LSM, lets the `workload` cgroup open this file or what is in this
	 * folder, which the caller keeps open. From the first such call on, any other open kills.
	 * Before the VMM starts, call it with -1. -EOPNOTSUPP without BPF LSM.
	 */
	int (*allow_vmm_file)(void *context, int fd);
	/* The VMM has tried to open what is not its own: latches the sandbox. */
	void (*report_vmm_open)(void *context, const char *path);
	/* With a root disk: the paths of `root` that the guest shows on top of it, in order. */
	const char *const *shares;
	bool live;                /* others change the files in `root` while the command runs */
	bool privileged;          /* the command keeps root's capabilities in its guest */
	const void *sensor_rules; /* for the guest's sensor; opaque */
	size_t sensor_rules_size;

	/* For any plugin, as `live` is. */
	const char *runtime; /* the plugin's name, or its class's */
	const char *cri; /* the socket of the node's container runtime; empty for the usual one */
	uint64_t millicpus; /* 0 for no limit */

	/* For a machine, hosted or not. */
	const struct corpoclaw_denied_file *const *denied_files;

	/* For CORPOCLAW_CAN_PROXY_NVIDIA: PCI addresses of GPUs that the host's driver keeps. */
	const char *const *nvidia_gpus;
};

enum {
	/* The command's own system calls reach the host's kernel, from the `workload` cgroup. */
	CORPOCLAW_SHARES_HOST_KERNEL = 1 << 0,
	/* It boots the spec's machine. boot() and launch() are called in place of start(). */
	CORPOCLAW_IS_MACHINE = 1 << 1,
	CORPOCLAW_CAN_EMULATE = 1 << 2,
	/* Else the execs in `workload` count as the runtime's, up to that of its process 1. */
	CORPOCLAW_EXECS_ONLY_COMMAND = 1 << 3,
	/*
	 * start() has another program boot a virtual machine. A process from spawn() serves it the
	 * root, and opens a file only when the command does.
	 */
	CORPOCLAW_IS_HOSTED_MACHINE = 1 << 4,
	/* A plugin without one of these would pass over the field, so the caller must refuse. */
	CORPOCLAW_CAN_PASS_PCI = 1 << 5,
	CORPOCLAW_CAN_PROTECT = 1 << 6,
	CORPOCLAW_CAN_PROXY_NVIDIA = 1 << 7,
};

struct corpoclaw_sandbox; /* the plugin's own */

struct corpoclaw_plugin {
	uint32_t abi;
	size_t size;
	const char *name;
	const char *tier;
	uint32_t flags;
	uint64_t pids_overhead; /* what the runtime needs on top of the command's limits */
	uint64_t memory_overhead;

	/* A quick look at whether the runtime is installed. On success `message` says which one. */
	int (*probe)(struct corpoclaw_message *message);
	/* Launches the runtime without waiting for the command. */
	int (*start)(const struct corpoclaw_spec *spec, struct corpoclaw_sandbox **out,
	             struct corpoclaw_message *message);
	/* Readable when wait() has something to do. */
	int (*poll_fd)(struct corpoclaw_sandbox *sandbox);
	/*
	 * Never blocks. Gives the command's status as a shell would, once it has ended and its
	 * output is in the pipes; -EAGAIN until then. Any other error means that the runtime
	 * failed. With a status, any text in `message` is shown to the user.
	 */
	int (*wait)(struct corpoclaw_sandbox *sandbox, int *status,
	            struct corpoclaw_message *message);
	/* These two never block, and may be called at any time after start(). */
	int (*signal)(struct corpoclaw_sandbox *sandbox, int number);
	int (*resize)(struct corpoclaw_sandbox *sandbox, uint16_t rows, uint16_t columns);
	/* Called once the cgroup is empty. Reaps what spawn() made and frees the sandbox. */
	void (*destroy)(struct corpoclaw_sandbox *sandbox);

	uint32_t sensor_format; /* CORPOCLAW_SENSOR_*; a caller ignores one that it does not know */

	/* With CORPOCLAW_IS_MACHINE. A snapshot is restored only under the text that this gives. */
	int (*identify)(struct corpoclaw_message *message);
	/* Starts or restores the machine, before its command or its policy is known. */
	int (*boot)(const struct corpoclaw_spec *spec, struct corpoclaw_sandbox **out,
	            struct corpoclaw_message *message);
	/*
	 * Never blocks; poll_fd() says when to ask again. 0 while the guest waits for a command,
	 * -EAGAIN before. Any other error means that the machine has failed.
	 */
	int (*ready)(struct corpoclaw_sandbox *sandbox, struct corpoclaw_message *message);
	/*
	 * As start(), on a machine that is ready. With an empty argv it runs nothing, and ends with
	 * 0.
	 */
	int (*launch)(struct corpoclaw_sandbox *sandbox, const struct corpoclaw_spec *spec,
	              struct corpoclaw_message *message);
	/*
	 * Once wait() has given a status: stops the machine for good, and fills machine->save_to.
	 */
	int (*save)(struct corpoclaw_sandbox *sandbox, struct corpoclaw_message *message);

	/*
	 * Optional, and both or neither. The plugin is then also each runtime called NAME-ANYTHING,
	 * and probe_class() is called in place of probe(). `cri` is as in the spec.
	 */
	void (*list_classes)(const char *cri, void (*add)(void *context, const char *name),
	                     void *context);
	int (*probe_class)(const char *cri, const char *name, struct corpoclaw_message *message);
	/*
	 * Optional: ends the sandbox in the runtime's own way, after the network is cut and before
	 * the cgroup is killed. It may block for seconds. A failure is shown, and changes nothing.
	 */
	int (*stop)(struct corpoclaw_sandbox *sandbox, struct corpoclaw_message *message);

	/*
	 * Optional, for a plugin that runs the supplied init: returns a stream socket to it, on
	 * which `corpoclaw exec` asks for further commands. Never blocks; -EAGAIN while only a
	 * later wait() can tell. It succeeds once, and the caller closes the socket.
	 */
	int (*open_exec_line)(struct corpoclaw_sandbox *sandbox, struct corpoclaw_message *message);

	/*
	 * With CORPOCLAW_CAN_PROTECT: names each thing that this host lacks for such a guest, with
	 * its fix. Of `protection` it reads the kind, the firmware and the quote socket. `kernel`
	 * is the guest's, or NULL. boot() refuses for the same reasons.
	 */
	void (*list_missing)(const struct corpoclaw_protection *protection, const char *kernel,
	                     void (*add)(void *context, const char *reason), void *context);
	/*
	 * With CORPOCLAW_CAN_PROTECT, once, after launch(): returns a stream socket on which the
	 * guest's init takes a nonce and gives its evidence. The caller closes it. For such a
	 * machine, launch() reads nothing of the spec's command, files, streams or sensor.
	 */
	int (*open_challenge_line)(struct corpoclaw_sandbox *sandbox);
};

extern __attribute__((visibility("default"))) const struct corpoclaw_plugin corpoclaw_plugin;

#ifdef __cplusplus
}
#endif
