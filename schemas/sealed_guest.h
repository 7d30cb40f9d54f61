/* SPDX-License-Identifier: Apache-2.0 */
/*
 * A confidential guest, as its builder, its init and its host know it. Each link vouches for the
 * next: the launch measurement, the kernel's command line, the public disk, the encrypted disks.
 */
#pragma once

#include <string.h>

#include "schemas/guest_protocol.h"

/*
 * Each disk is ext4, encrypted or not, and then its dm-verity tree. There is no superblock and no
 * LUKS header, so the host has no say in a cipher or a size: a disk is named by "BLOCKS:ROOT_HASH".
 */
#define SEALED_BLOCK 4096
#define SEALED_KEY_SIZE 64 /* AES-256-XTS */

/*
 * The host attaches those that there are in this order. The key holds one for each but the first.
 */
enum sealed_disk {
	SEALED_PUBLIC,
	SEALED_IMAGE,
	SEALED_WEIGHTS,
	SEALED_DISKS,
};

#define SEALED_KEYS_SIZE ((size_t)(SEALED_DISKS - 1) * SEALED_KEY_SIZE)

/* All that a protected guest gets before its own arguments. A change alters every measurement. */
#define VM_PROTECTED_KERNEL_ARGUMENTS VM_KERNEL_ARGUMENTS " reboot=a " GUEST_CHANNEL_SERIAL

/* The kernel hands this argument to init as a variable. It names the public disk. */
#define SEALED_ROOT_VARIABLE "sealed_root"
/*
 * No serial port, so no console and no SysRq. A seed from the host counts for nothing. The host
 * also writes the ACPI tables, whose code can read and write any memory. Without acpi_init() the
 * kernel takes its processors from them and loads no code. It must then find the PCI bus by itself.
 */
#define SEALED_KERNEL_ARGUMENTS                                                       \
	"8250.nr_uarts=0 sysctl.kernel.sysrq=0 pstore.backend=none ia32_emulation=0 " \
	"random.trust_bootloader=0 initcall_blacklist=acpi_init pci=lastbus=1 reboot=p"

/* On the public disk. */
#define SEALED_FOLDER "/corpoclaw"
#define SEALED_PLAN SEALED_FOLDER "/plan"
#define SEALED_AUTHORITY SEALED_FOLDER "/key-broker.pem"
#define SEALED_KEY_CLIENT SEALED_FOLDER "/key-client"

/* What the command sees. */
#define SEALED_WEIGHTS_FOLDER "/weights"
#define SEALED_SECRETS_FOLDER "/run/secrets"
#define SEALED_USER 65534

#define SEALED_PLAN_VERSION 1
#define SEALED_PLAN_MAX (4u << 20)

/* The plan's fields, laid out as an order's are. All but the first are text. */
enum sealed_field {
	PLAN_VERSION = 1,
	PLAN_PLATFORM,
	PLAN_BROKER, /* its URL */
	PLAN_KEY,    /* the resource with the disks' keys */
	PLAN_SECRET, /* RESOURCE=NAME; repeated */
	PLAN_IMAGE,  /* these two name a disk */
	PLAN_WEIGHTS,
	PLAN_PREPARE, /* these three are programs on the public disk */
	PLAN_ATTESTER,
	PLAN_GPU_ATTESTER,
	PLAN_ARGUMENT, /* these two are repeated */
	PLAN_VARIABLE,
};

/*
 * The challenge has the stream that another guest gets its files on. The host sends a nonce. The
 * guest answers with a uint32_t and that many bytes of a packed attest.Evidence, and waits for GO.
 */
#define STREAM_CHALLENGE STREAM_FILES
#define CHALLENGE_NONCE_SIZE 32
#define CHALLENGE_EVIDENCE_MAX (3u << 20)
#define CHALLENGE_GO 'G'

struct challenge_data {
	uint8_t bytes[64];
};

/*
 * What goes into the report. A key broker wants a hash of its own nonce and the recipient's key
 * there, and in a GPU's token the first half of one. Were the host's bytes taken as they come, it
 * could have a key of its own attested. No hash can be made to start and end like this.
 */
static inline struct challenge_data challenge_data_of(const uint8_t nonce[CHALLENGE_NONCE_SIZE])
{
	static const char mark[16] = { "corpoclaw launch" };
	struct challenge_data data;

	memcpy(data.bytes, mark, sizeof(mark));
	memcpy(data.bytes + sizeof(mark), nonce, CHALLENGE_NONCE_SIZE);
	memcpy(data.bytes + sizeof(mark) + CHALLENGE_NONCE_SIZE, mark, sizeof(mark));
	return data;
}
