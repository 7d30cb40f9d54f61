/* SPDX-License-Identifier: Apache-2.0 */
/* Loading the kernel programs and pinning them, once for all of an agent's sandboxes. */
#pragma once

#include <stdbool.h>

#include "base/error.h"

/* The names under which programs and links are pinned. Maps have their own names. */
#define PIN_FROM_SANDBOX "from_sandbox"
#define PIN_RELEASE_FLOWS "release_flows"
#define PIN_TO_LOOPBACK "to_loopback"
#define PIN_TO_SANDBOX "to_sandbox"
#define PIN_MARK_FILE "mark_file"           /* there when BPF LSM works */
#define PIN_TRACEPOINTS "latch_module_call" /* there when tracepoints work */

struct programs {
	char *directory;
	/* Why the host lacks one; empty if it has it, or if an earlier agent loaded them. */
	struct error without_lsm;
	struct error without_tracepoints;
};

/*
 * Takes over the pins of an agent of the same build and cgroup, or loads afresh into a folder of
 * its own under `pins_root`. Only the egress filter is required. It calls into nf_conntrack, which
 * net_host_open() makes the kernel load.
 */
int programs_load(const char *pins_root, int cgroup_fd, struct programs *out, struct error *err);
void programs_free(struct programs *programs);
