/* SPDX-License-Identifier: Apache-2.0 */
/* What a supervisor does when a rule under `detect` fires. */
#pragma once

#include "policy-compiler/detect.h"
#include "schemas/event.pb-c.h"

#define OPEN_FREEZES_MAX 16

struct supervisor;

struct responses {
	Corpoclaw__Detection *fatal;                   /* the finding that killed the sandbox */
	Corpoclaw__Detection *asked[OPEN_FREEZES_MAX]; /* those that wait for an answer */
	size_t asked_count;
};

/* Logs the detection with the response's fields filled in, tells the user and acts. */
void detect_respond(struct supervisor *supervisor, enum response response,
                    Corpoclaw__Detection *detection);
