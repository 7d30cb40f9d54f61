/* SPDX-License-Identifier: Apache-2.0 */
/* A run whose host is the adversary: see docs/confidential.md. */
#pragma once

#include <stdbool.h>

#include "agent/attest/judging.h"
#include "plugins/plugin.h"

struct supervisor;

struct confidential {
	struct corpoclaw_protection protection;
	struct corpoclaw_disk disks[CORPOCLAW_DISKS_MAX];
	const struct corpoclaw_disk *disk_list[CORPOCLAW_DISKS_MAX + 1];

	struct judging judging; /* has a child from the challenge until the verdict */
	int line;               /* open for as long */
	uint64_t deadline_ns;
};

/* confidential.c. The first is a step of the launch: it refuses what would need the host's trust.
 */
int confidential_check(struct supervisor *supervisor, struct error *err);
/* For any machine, once its template is open: the template, the policy and the request must agree.
 */
int confidential_plan_machine(struct supervisor *supervisor, struct error *err);
/* In place of those of a guest that has our sensor. */
void confidential_add_mechanisms(struct supervisor *supervisor);

/* challenge.c. The first is the launch's last step; the guest waits until the verdict is logged. */
int challenge_begin(struct supervisor *supervisor, struct error *err);
/* For the judge's child. NULL if the guest's answer is cut short, too long or no evidence. */
Attest__Evidence *challenge_read_evidence(int line);
/* Readable when there is a verdict to hear; -1 if none is awaited. */
int challenge_fd(const struct supervisor *supervisor);
void challenge_hear(struct supervisor *supervisor);
/* Returns how soon it has to be called again. */
uint64_t challenge_attend(struct supervisor *supervisor);
/* At the sandbox's end. One that was never attested has failed, whatever status it gives. */
void challenge_conclude(struct supervisor *supervisor);
