/* SPDX-License-Identifier: Apache-2.0 */
/* What a supervisor does when a rule under `detect` fires. */
#pragma once

#include "schemas/event.pb-c.h"

struct supervisor;

enum response {
	RESPONSE_ALERT,
	RESPONSE_NARROW,
	RESPONSE_FREEZE,
	RESPONSE_KILL,
};

/* Fills in the response's fields, logs the detection, tells the user and acts. */
void detect_respond(struct supervisor *supervisor, enum response response,
                    Corpoclaw__Detection *detection);
