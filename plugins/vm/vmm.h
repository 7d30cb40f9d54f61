/* SPDX-License-Identifier: Apache-2.0 */
/*
 * A sandbox that is a virtual machine. The guest, its channel and its files are the same under
 * every VMM, so a plugin only describes how to start and save one, and takes its entry points from
 * here.
 */
#pragma once

#include "base/error.h"
#include "plugins/plugin.h"
#include "plugins/vm/jail.h"
#include "schemas/guest_protocol.h"

struct vm_note {
	const char *rule;
	const char *mechanism;
	const char *limitation;
};

struct vm {
	const struct corpoclaw_spec *spec;
	const struct corpoclaw_machine *machine;
	struct jail jail;
	/* boot() sets one of these two, and the caller owns it. */
	int channel_fd;   /* a stream socket whose far end is the guest's virtio-serial port */
	char *vsock_path; /* the VMM's vsock socket, in a folder that the VMM's id may search */
	int api_fd;       /* the VMM's own; -1 or closed by the caller */
	struct vm_note *notes;
	size_t note_count;
};

struct vmm {
	const char *program;
	const char *install_hint;
	/* Optional: whether what else it needs is installed. */
	int (*probe)(struct error *err);
	/*
	 * Starts the VMM in vm->jail, seals that, and returns once the processors run, from the
	 * kernel or from the snapshot. A guest has the root disk read-only, its own disk, one
	 * network card, its channel, and a serial console that goes to the jail's log.
	 */
	int (*boot)(struct vm *vm, struct error *err);
	/*
	 * Stops the processors and leaves memory and devices in machine->save_to, as plain files.
	 * The guest's memory is in one of them, uncompressed. No request to its own disk is left.
	 */
	int (*save)(struct vm *vm, struct error *err);
};

/* What NAME.so says besides its name, tier and flags. `vmm` is its struct vmm. */
#define VM_PLUGIN_CALLS(vmm)                                                                   \
	static int probe_vmm(struct corpoclaw_message *message)                                \
	{                                                                                      \
		return vm_probe(&(vmm), message);                                              \
	}                                                                                      \
	static int identify_vmm(struct corpoclaw_message *message)                             \
	{                                                                                      \
		return vm_identify(&(vmm), message);                                           \
	}                                                                                      \
	static int boot_vmm(const struct corpoclaw_spec *spec, struct corpoclaw_sandbox **out, \
	                    struct corpoclaw_message *message)                                 \
	{                                                                                      \
		return vm_boot(&(vmm), spec, out, message);                                    \
	}

#define VM_PLUGIN_FIELDS                                                                       \
	.abi = CORPOCLAW_PLUGIN_ABI, .size = sizeof(struct corpoclaw_plugin),                  \
	.sensor_format = CORPOCLAW_SENSOR_GUEST, .probe = probe_vmm, .identify = identify_vmm, \
	.boot = boot_vmm, .ready = vm_ready, .launch = vm_launch, .poll_fd = vm_poll_fd,       \
	.wait = vm_wait, .signal = vm_signal, .resize = vm_resize, .save = vm_save,            \
	.destroy = vm_destroy, .open_exec_line = vm_open_exec_line,                            \
	.open_challenge_line = vm_open_challenge_line

/* For boot(), which has no report_mechanism(). Said at the launch, so the texts are constants. */
void vm_note_mechanism(struct vm *vm, const char *rule, const char *mechanism,
                       const char *limitation);

int vm_probe(const struct vmm *vmm, struct corpoclaw_message *message);
/* The first line of what `program --version` prints. */
int vm_identify(const struct vmm *vmm, struct corpoclaw_message *message);
int vm_boot(const struct vmm *vmm, const struct corpoclaw_spec *spec,
            struct corpoclaw_sandbox **out, struct corpoclaw_message *message);
int vm_ready(struct corpoclaw_sandbox *sandbox, struct corpoclaw_message *message);
int vm_launch(struct corpoclaw_sandbox *sandbox, const struct corpoclaw_spec *spec,
              struct corpoclaw_message *message);
int vm_poll_fd(struct corpoclaw_sandbox *sandbox);
int vm_wait(struct corpoclaw_sandbox *sandbox, int *status, struct corpoclaw_message *message);
int vm_signal(struct corpoclaw_sandbox *sandbox, int number);
int vm_resize(struct corpoclaw_sandbox *sandbox, uint16_t rows, uint16_t columns);
int vm_save(struct corpoclaw_sandbox *sandbox, struct corpoclaw_message *message);
int vm_open_exec_line(struct corpoclaw_sandbox *sandbox, struct corpoclaw_message *message);
int vm_open_challenge_line(struct corpoclaw_sandbox *sandbox);
void vm_destroy(struct corpoclaw_sandbox *sandbox);
