/* SPDX-License-Identifier: Apache-2.0 */
/* Reading back what `events --json` prints. */
#pragma once

#include "base/error.h"
#include "policy-compiler/arena.h"
#include "schemas/event.pb-c.h"

#define EVENT_LINE_MAX (16u << 20)

/*
 * The event lives in the arena. It is NULL for a blank line, and has no type if that is newer than
 * this program. Unknown fields are passed over; absent ones are unset.
 */
int event_from_line(const char *line, size_t size, struct arena *arena, Corpoclaw__Event **out,
                    struct error *err);
