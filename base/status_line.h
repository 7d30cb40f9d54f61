/* SPDX-License-Identifier: Apache-2.0 */
/*
 * One line on standard error that says what long work is under way. It appears only on a terminal,
 * in the foreground, and once the work has taken half a second. It leaves nothing behind.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Whether it is a terminal, and TERM is set to other than dumb. */
bool fd_takes_escapes(int fd);

/* Begins the work, or names its next step. The title must be safe on a terminal. */
void status_line_begin(const char *title);
/* These two redraw it if that is due, and cost next to nothing unless work has begun. */
void status_line_count(const char *unit, uint64_t number);
/* Returns the milliseconds until it has to be called again, or -1. */
int status_line_tick(void);
/* Before any other output. */
void status_line_end(void);
