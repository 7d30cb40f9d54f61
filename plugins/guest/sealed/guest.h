/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Process 1 of a confidential guest. From its host it takes addresses, a nonce and a stop. The code
 * that would take files, streams or a command is not linked in.
 */
#pragma once

#include "plugins/guest/init/guest.h"
#include "schemas/sealed_guest.h"

/* The public disk, with the kernel's filesystems in it: where the guest's own programs run. */
#define SYSTEM_ROOT GUEST_VIEW
#define KEYS_FOLDER "/run/corpoclaw-keys" /* in there */
#define KEYS_OF_DISKS KEYS_FOLDER "/disks"
#define KEYS_SECRETS KEYS_FOLDER "/secrets"

struct device_path {
	char text[32];
};

struct sealed {
	int line; /* STREAM_CHALLENGE */
	uint8_t nameserver[4];
	struct buffer plan;
	struct device_path disks[SEALED_DISKS]; /* behind dm-verity; empty if there is none such */
};

/* start.c: from the disks to the command. Returns only the step that failed. */
enum guest_step sealed_start(struct sealed *sealed);
/* NULL if the plan has no such field. */
const char *plan_text(const struct sealed *sealed, enum sealed_field field);
void plan_list(const struct sealed *sealed, enum sealed_field field, struct strings *out);

/* mapper.c */
/* Reads all of the host's `place`th disk, and maps it only if it is what `name` says. */
int mapper_verify(unsigned int place, const char *name, struct device_path *out);
int mapper_decrypt(const struct device_path *disk, const uint8_t key[static SEALED_KEY_SIZE],
                   struct device_path *out);

/* roots.c */
int roots_mount_system(const struct sealed *sealed);
/* Takes the disks' keys out of SYSTEM_ROOT, and puts GUEST_ROOT together. */
int roots_mount_workload(const struct sealed *sealed);

/* attest.c: each runs a program in SYSTEM_ROOT. */
int attest_prepare(const struct sealed *sealed);
/* Returns once the host has said to go on. */
int attest_answer_challenge(const struct sealed *sealed);
int attest_get_keys(const struct sealed *sealed);
