/* SPDX-License-Identifier: Apache-2.0 */
/* `template build`, from its options to a template with a name. */
#pragma once

#include <stdbool.h>

#include "base/error.h"
#include "base/strings.h"
#include "schemas/api.pb-c.h"

#define TEMPLATE_DEFAULT_DISK (UINT64_C(4) << 30)

struct build_plan {
	const char *state_dir;
	const char *name;
	const char *kernel; /* absolute, as are folder and workspace; each may be NULL */
	const char *image;
	const char *folder;
	const char *workspace;
	const char *runtime; /* NULL for no snapshot */
	bool emulated;
	uint32_t cpus;
	uint64_t memory_bytes;
	uint64_t disk_bytes;
	struct strings warm_ups, hooks, tenants, allowed_secrets;
	Corpoclaw__PolicyInput *policy;
	const struct sealed_guest *sealed; /* for `template import`: copied from sealed_dir */
	int sealed_dir;
};

/*
 * Leaves nothing behind unless it succeeds, and then gives the digest for the caller to free.
 * -ECANCELED: it found a secret, or a warm-up command failed. A signal that ends it ends the
 * process too.
 */
int template_build(const struct build_plan *plan, char **digest, struct error *err);
/* Fills the draft's folder. It may be killed at any moment, and its children with it. */
int draft_fill(const struct build_plan *plan, const char *folder, int dir, struct error *err);

/* Has the agent put a build or a removal in its log, before it is done. */
int template_log_action(const char *state_dir, Corpoclaw__TemplateRequest *action,
                        struct error *err);
