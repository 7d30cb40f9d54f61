/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

#include "base/error.h"
#include "plugins/plugin.h"
#include "wire/order.h"

/* Adds FIELD_LAUNCH to an order: the command, and the filters that it gets in its guest. */
int command_put(const struct corpoclaw_spec *spec, struct buffer *order, struct error *err);
/* For GUEST_MERGES_OUTPUT. */
bool command_merges_output(const struct corpoclaw_spec *spec);
/* Not under Kata, nor in a warm-up, whose snapshot would keep the stream. */
bool command_takes_execs(const struct corpoclaw_spec *spec);
