/* SPDX-License-Identifier: Apache-2.0 */
/* The folder that carries a confidential guest from its owner to a host. Nothing in it is secret.
 */
#pragma once

#include <jansson.h>

#include "base/error.h"
#include "schemas/sealed_guest.h"

#define SEALED_FOLDER_VERSION 1
#define FILE_GUEST "guest.json"
#define FILE_FIRMWARE "firmware"

/* By enum sealed_disk. */
extern const char *const sealed_disk_files[SEALED_DISKS];

struct sealed_guest {
	const char *platform;
	uint32_t cpus;
	uint64_t memory_bytes;
	const char *command_line; /* the kernel's, whole */
};

/* The caller frees it. `root` names the public disk. */
char *sealed_command_line(const char *root);
/* What follows the plugin's own arguments; NULL if the line does not start with those. */
const char *sealed_own_arguments(const char *command_line);

int sealed_guest_write(int dir, const struct sealed_guest *guest, struct error *err);
/* `out` points into *json, which the caller frees whatever the result. */
int sealed_guest_parse(const char *text, size_t size, json_t **json, struct sealed_guest *out,
                       struct error *err);
int sealed_guest_read(int dir, json_t **json, struct sealed_guest *out, struct error *err);
/* Copies the guest's files into a template's draft. */
int sealed_copy_files(int from, int to, struct error *err);
/* Follows a symlink. `to` must not exist. */
int sealed_copy_file(int from_dir, const char *from, int to_dir, const char *to, mode_t mode,
                     struct error *err);
