/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Finding out what this host can do, by doing it. Each probe runs in the caller's private network
 * and mount namespaces, and gives its findings as the JSON that `doctor --json` prints.
 */
#pragma once

#include <jansson.h>
#include <stdbool.h>

#include "base/json.h"

struct doctor_options {
	const char *scratch;   /* an empty folder */
	const char *state_dir; /* gets the record of each VMM that is booted under KVM */
	bool emulate;          /* where a VMM can */
};

/* An array of {name, ok, detail, fix}. `scratch` is an empty folder. */
json_t *doctor_probe_host(const char *scratch);
/* An array of {name, tier, accel, ok, detail, fix, mechanisms}, from a real sandbox on each. */
json_t *doctor_try_runtimes(const struct doctor_options *options);
/* From those findings: for each level of trust, what `auto` picks, or null. */
json_t *doctor_pick_runtimes(json_t *findings);

/* An array of {name, type, ok, detail, fix}. This one needs the host's network. NULL: the default.
 */
json_t *doctor_try_sinks(const char *configuration);

/* An array of {name, ok, detail, fix}: the program, and each secret. It needs the host's network.
 */
json_t *doctor_try_broker(const char *configuration);

/* An array of {name, ok, detail, fix}, empty on a host that governs no pods. */
json_t *doctor_check_cni(const char *configuration, const char *state_dir);

/* An array of {name, ok, missing}, for SEV-SNP and TDX. It only reads, and starts no guest. */
json_t *doctor_check_confidential(void);

/* An array of {name, ok, detail, fix}, empty on a host without GPUs. */
json_t *doctor_check_gpus(const char *configuration, const char *state_dir);

/* `fix` is left out when all is well. */
json_t *doctor_finding(const char *name, int ok, const char *detail, const char *fix);

static inline bool doctor_is_ok(const json_t *finding)
{
	return json_is_true(json_object_get(finding, "ok"));
}
