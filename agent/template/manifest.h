/* SPDX-License-Identifier: Apache-2.0 */
/* What a template is and holds, as JSON. docs/templates.md lists the fields. */
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"

#define MANIFEST_VERSION 1
#define MANIFEST_SIZE_MAX (1u << 20)
#define MANIFEST_FILE_NAME_MAX 128

#define TEMPLATE_MEMORY_MIN (UINT64_C(128) << 20) /* in less, the kernel may hang unheard */
#define TEMPLATE_BYTES_MAX (UINT64_C(1) << 43)    /* of memory, and of a disk */
#define TEMPLATE_CPUS_MAX 254

/* Everything points into `json`. */
struct manifest {
	json_t *json;
	const char *name;
	const char *created;
	int guest_protocol;
	bool emulated;
	uint32_t cpus;
	uint64_t memory_bytes;
	json_t *tenants; /* strings; empty for all */

	const char *source; /* of the root disk; NULL without one */
	uint64_t own_disk_bytes;
	json_t *environment;

	const char *runtime; /* NULL without a snapshot */
	const char *vmm;
	const char *cpu_model; /* these two are NULL if it is emulated */
	const char *cpu_features;

	const char *platform; /* these two are NULL unless the guest is confidential */
	const char *command_line;

	json_t *files; /* by path: {"size", "sha256"} */
};

/* -EPROTONOSUPPORT for a format or a guest that this release does not know. */
int manifest_parse(const char *text, size_t size, struct manifest *out, struct error *err);
void manifest_free(struct manifest *manifest);
