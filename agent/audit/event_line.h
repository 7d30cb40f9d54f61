/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

#include "base/buffer.h"
#include "schemas/event.pb-c.h"

/* Appends the event as one line for people, without the newline, and safe for a terminal. */
void event_to_line(struct buffer *out, const Corpoclaw__Event *event);
