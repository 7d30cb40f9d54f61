/* SPDX-License-Identifier: Apache-2.0 */
/* Taking a sandbox through its policy's phases. Nothing here believes the workload. */
#pragma once

#include "agent/dns/resolver.h"
#include "policy-compiler/phases.h"
#include "schemas/supervisor.pb-c.h"

struct supervisor;

struct phase_progress {
	size_t index;
	uint64_t since_ns; /* 0 in the first phase, which begins with the sandbox */
	bool move_wanted;  /* by the workload */
	bool out_of_time;
};

/* Replaces a policy that has phases with that of the sandbox's present one. */
void phases_select(const struct supervisor *supervisor, struct policy **policy);
/* Two steps of the launch: before the root is built, and once the broker knows all its rules. */
int phases_furnish(struct supervisor *supervisor, struct error *err);
int phases_begin(struct supervisor *supervisor, struct error *err);

/* False unless the lookup is one of phase_signal.h. */
bool phases_hear(struct supervisor *supervisor, const struct dns_lookup *lookup,
                 enum dns_answer *answer);
/* Moves on, or ends the sandbox, if that is due. Returns how soon it has to be called again. */
uint64_t phases_attend(struct supervisor *supervisor);
/* Answers the client that came with the order. */
void phases_obey(struct supervisor *supervisor, const Corpoclaw__PhaseOrder *order);
