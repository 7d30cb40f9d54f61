/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

#include "schemas/event.pb-c.h"

/* Never NULL: an event that has none gets an empty one. */
const Corpoclaw__Decision *event_decision(const Corpoclaw__Event *event);
