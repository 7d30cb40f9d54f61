/* SPDX-License-Identifier: Apache-2.0 */
/*
 * A policy's `state`, copied into the sandbox's home before its root is built, and out of it once
 * its last process is gone. The workload never has the stored copy in reach.
 */
#pragma once

#include "base/buffer.h"
#include "base/error.h"

struct supervisor;

int carry_state_in(struct supervisor *supervisor, struct error *err);
/* Keeps nothing unless the command has exited by itself. Appends lines for the user. */
void carry_state_out(struct supervisor *supervisor, struct buffer *report);
