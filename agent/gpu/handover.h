/* SPDX-License-Identifier: Apache-2.0 */
/* Taking a GPU from the host and giving it back. The caller holds its claim throughout. */
#pragma once

#include "agent/gpu/journal.h"
#include "schemas/event.pb-c.h"

struct handover {
	const char *state_dir;
	void *context;
	void (*tell)(void *context, const struct loan *loan, Corpoclaw__DeviceUse *use);
};

/* Fills in how the card is now. */
void loan_begin(struct loan *loan, const struct card *card, enum gpu_mechanism mechanism,
                const char *sandbox, const char *tenant);
/* After a failure it has been given back, or is withheld. */
int handover_lend(const struct handover *handover, struct loan *loan, struct error *err);
/*
 * Goes on from any stage, however often it was cut short. -EBUSY, with nothing changed, while a
 * process has it open. If the device or its driver fails, it is withheld.
 */
int handover_return(const struct handover *handover, struct loan *loan, struct error *err);
