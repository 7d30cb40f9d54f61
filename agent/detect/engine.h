/* SPDX-License-Identifier: Apache-2.0 */
/*
 * The detectors, as a function of one sandbox's events and nothing else: no clock, no file. So a
 * supervisor and a replay of its log find the same. Memory and the work for an event are bounded.
 */
#pragma once

#include "agent/detect/totals.h"

struct engine;

/* The detection is borrowed. The callback must not call the engine. */
typedef void finding_fn(void *context, enum response response, Corpoclaw__Detection *detection);

/* Borrows the rules. */
struct engine *engine_new(const struct policy_detect *detect);
/* After a finding that kills, there is no other. */
void engine_see(struct engine *engine, const Corpoclaw__Event *event, finding_fn *found,
                void *context);
struct totals *engine_totals(struct engine *engine);
void engine_free(struct engine *engine);
DEFINE_CLEANUP(struct engine *, engine_free)
