/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Ending a pod through its runtime and its cluster. An eviction is on the disk until it has
 * succeeded, so the agent finishes what a supervisor could not.
 */
#pragma once

#include "agent/kube/settings.h"
#include "cri/cri.h"
#include "schemas/supervisor.pb-c.h"

#define EVICTIONS_FOLDER "evictions"

enum eviction_cause {
	EVICTION_VIOLATION,
	EVICTION_OPERATOR,
	EVICTION_TIME,
	EVICTION_FAULT, /* the Pod stays, and the kubelet may start it anew */
};

/* `sandbox` names it. The caller frees it with message_free(). */
Corpoclaw__Eviction *eviction_new(const char *sandbox, const Corpoclaw__PodFacts *pod,
                                  enum eviction_cause cause, const char *message);
int eviction_file(const char *state_dir, const Corpoclaw__Eviction *eviction);
bool eviction_is_filed(const char *state_dir, const char *sandbox);
bool evictions_are_filed(const char *state_dir);
/* Blocks. Tries the cluster whatever the runtime says, and deletes the file after a success. */
int eviction_carry_out(const char *state_dir, const struct cri *cri, const struct kube_config *kube,
                       const Corpoclaw__Eviction *eviction, struct error *err);
