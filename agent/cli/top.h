/* SPDX-License-Identifier: Apache-2.0 */
/* The parts of `corpoclaw top`. */
#pragma once

#include <stdbool.h>

#include "base/buffer.h"
#include "schemas/api.pb-c.h"

int command_top(int argc, char **argv);

struct top_window {
	unsigned int rows, columns; /* both 0 for all of it, as plain lines */
};

/* top_view.c. It sorts the sandboxes: first those that are held back, then the busiest. */
void top_draw(Corpoclaw__Overview *overview, struct top_window window, struct buffer *out);

/* top_screen.c: the terminal, which is given back as it was. */
void top_screen_open(void);
void top_screen_close(void);
void top_screen_show(Corpoclaw__Overview *overview);
/* Redraws after a resize. False once the user has had enough; a signal ends the process. */
bool top_screen_wait(Corpoclaw__Overview *overview, uint64_t ms);
