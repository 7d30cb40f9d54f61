/* SPDX-License-Identifier: Apache-2.0 */
/* What a supervisor does when a rule under `detect` fires. */
#pragma once

#include "policy-compiler/detect.h"
#include "schemas/event.pb-c.h"

struct supervisor;

struct responses {
	Corpoclaw__Detection *fatal; /* the finding that killed the sandbox, or NULL */
};

/* Fills in the response's fields, logs the detection, tells the user and acts. */
void detect_respond(struct supervisor *supervisor, enum response response,
                    Corpoclaw__Detection *detection);
