/* SPDX-License-Identifier: Apache-2.0 */
/* The engine in a supervisor. These do nothing where the policy has no rule for it. */
#pragma once

#include "agent/detect/respond.h"
#include "base/error.h"

struct queued_finding {
	enum response response;
	Corpoclaw__Detection *detection;
};

struct live_detection {
	struct engine *engine;
	/* An event may be logged from anywhere, so what it sets off waits for the loop. */
	struct queued_finding *queue;
	size_t queued;
	uint64_t next_sample_ns;
};

/* Before the start is logged. Fails if this sandbox would not give a detector its events. */
int detect_open(struct supervisor *supervisor, struct error *err);
/* Each event, as it goes into the log. */
void detect_see(struct supervisor *supervisor, const Corpoclaw__Event *event);
/* Samples the open connections, and responds. Returns how soon it has to be called again. */
uint64_t detect_attend(struct supervisor *supervisor);
/*
 * Once the command has ended: takes in all that has happened, responds, and waits for the answer
 * to any freeze. Whatever kills here has latched when it returns.
 */
void detect_conclude(struct supervisor *supervisor);
