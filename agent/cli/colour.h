/* SPDX-License-Identifier: Apache-2.0 */
/* Colour, for a stream that is a terminal. It goes around text that has been escaped already. */
#pragma once

#include "schemas/event.pb-c.h"

enum colour {
	COLOUR_NONE,
	COLOUR_GOOD,
	COLOUR_WARNING,
	COLOUR_BAD,
	COLOUR_FATAL,
	COLOUR_HEADING,
	COLOUR_FAINT,
};

/* Both are "" unless fd_takes_escapes(), and NO_COLOR is empty. */
const char *colour_on(int fd, enum colour colour);
const char *colour_off(int fd);

enum colour colour_of_verdict(Corpoclaw__Verdict verdict);
/* A line of our own words on standard output. */
void colour_print_heading(const char *text);
