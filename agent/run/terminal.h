/* SPDX-License-Identifier: Apache-2.0 */
/* The caller's terminal, while a terminal in the sandbox does its work. */
#pragma once

#include <stdbool.h>

#include "agent/cli/colour.h"
#include "schemas/api.pb-c.h"

/* Whether input and output are both a terminal that we are in the foreground of. */
bool terminal_is_ours(void);
Corpoclaw__WindowSize terminal_size(void);
void terminal_make_raw(void);
/* Leaves it in line mode, but makes that key end a line, and frees Ctrl-Q and Ctrl-S. */
void terminal_wake_on(char key);
void terminal_restore(void);
/* Undoes what a full-screen program that was killed had no time to: hidden cursor, mouse mode... */
void terminal_reset_modes(void);
/* Prints "corpoclaw: text" on standard error, readable in raw mode too. */
void terminal_say(const char *text);
/* The same, with its first line in that colour. */
void terminal_say_in(enum colour colour, const char *text);
