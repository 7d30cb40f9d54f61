/* SPDX-License-Identifier: Apache-2.0 */
#include "base/status_line.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "base/clock.h"

#define DELAY_NS (500 * NS_PER_MS)
#define REDRAW_NS (125 * NS_PER_MS)
#define USUAL_COLUMNS 80

static struct {
	char title[64];
	const char *unit; /* or NULL */
	uint64_t number;
	uint64_t begun_ns, due_ns; /* 0 while there is no work to show */
	unsigned int frames;
} line;

bool fd_takes_escapes(int fd)
{
	return isatty(fd) && strcmp(getenv("TERM") ?: "dumb", "dumb") != 0;
}

void status_line_begin(const char *title)
{
	snprintf(line.title, sizeof(line.title), "%s", title);
	line.unit = NULL;
	if (line.begun_ns || !fd_takes_escapes(STDERR_FILENO))
		return;
	line.begun_ns = clock_ns(CLOCK_MONOTONIC_COARSE);
	line.due_ns = line.begun_ns + DELAY_NS;
}

static void draw(uint64_t now)
{
	pid_t foreground = tcgetpgrp(STDERR_FILENO);
	struct winsize window = {};
	char count[64] = "", text[192];

	if (foreground > 0 && foreground != getpgrp())
		return;
	if (line.unit)
		snprintf(count, sizeof(count), ": %s %" PRIu64, line.unit, line.number);
	snprintf(text, sizeof(text), "%c %s%s (%" PRIu64 "s)", "|/-\\"[line.frames++ % 4],
	         line.title, count, (now - line.begun_ns) / NS_PER_SECOND);
	/* A line that wrapped could not be erased. */
	ioctl(STDERR_FILENO, TIOCGWINSZ, &window);
	fprintf(stderr, "\r%.*s\033[K", (window.ws_col ?: USUAL_COLUMNS) - 1, text);
}

int status_line_tick(void)
{
	uint64_t now;

	if (!line.begun_ns)
		return -1;
	now = clock_ns(CLOCK_MONOTONIC_COARSE);
	if (now >= line.due_ns) {
		draw(now);
		line.due_ns = now + REDRAW_NS;
	}
	return (int)((line.due_ns - now) / NS_PER_MS) + 1;
}

void status_line_count(const char *unit, uint64_t number)
{
	if (!line.begun_ns)
		return;
	line.unit = unit;
	line.number = number;
	status_line_tick();
}

void status_line_end(void)
{
	if (line.frames)
		fputs("\r\033[K", stderr);
	line.frames = 0;
	line.begun_ns = 0;
}
