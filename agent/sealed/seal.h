/* SPDX-License-Identifier: Apache-2.0 */
/* `template seal`: making a confidential guest, on a machine that its owner trusts. */
#pragma once

#include "agent/sealed/folder.h"
#include "base/strings.h"

/* Paths on this machine are absolute. What was not given is NULL. */
struct seal_plan {
	const char *state_dir;
	const char *out;
	const char *platform;
	const char *kernel, *firmware;
	uint32_t cpus;
	uint64_t memory_bytes;

	const char *public_folder;
	const char *image, *folder; /* the command's root */
	const char *weights;

	const char *broker, *authority;
	const char *key, *key_file;
	struct strings secrets; /* RESOURCE=NAME */

	const char *prepare, *attester, *gpu_attester; /* in the public folder */
	struct strings variables;
	const char *const *argv;
	struct strings allowed_secrets;
};

/*
 * Leaves neither the folder nor the key unless it succeeds, and then gives the kernel's command
 * line for the caller to free. -ECANCELED: the public disk would hold a secret.
 */
int seal_guest(const struct seal_plan *plan, char **command_line, struct error *err);
