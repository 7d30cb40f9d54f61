/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/cli/colour.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/status_line.h"

static bool is_wanted(int fd)
{
	static signed char known[STDERR_FILENO + 1];

	if (fd != STDOUT_FILENO && fd != STDERR_FILENO)
		return false;
	if (!known[fd])
		known[fd] = fd_takes_escapes(fd) && !*(getenv("NO_COLOR") ?: "") ? 1 : -1;
	return known[fd] > 0;
}

const char *colour_on(int fd, enum colour colour)
{
	static const char *const sequences[] = {
		[COLOUR_NONE] = "",
		[COLOUR_GOOD] = "\033[32m",
		[COLOUR_WARNING] = "\033[33m",
		[COLOUR_BAD] = "\033[31m",
		[COLOUR_FATAL] = "\033[1;31m",
		[COLOUR_HEADING] = "\033[1m",
		[COLOUR_FAINT] = "\033[2m",
	};

	return is_wanted(fd) ? sequences[colour] : "";
}

const char *colour_off(int fd)
{
	return is_wanted(fd) ? "\033[0m" : "";
}

enum colour colour_of_verdict(Corpoclaw__Verdict verdict)
{
	switch (verdict) {
	case CORPOCLAW__VERDICT__VERDICT_ALLOW:
		return COLOUR_GOOD;
	case CORPOCLAW__VERDICT__VERDICT_AUDIT:
		return COLOUR_WARNING;
	case CORPOCLAW__VERDICT__VERDICT_DENY:
		return COLOUR_BAD;
	case CORPOCLAW__VERDICT__VERDICT_KILL:
		return COLOUR_FATAL;
	default:
		return COLOUR_NONE;
	}
}

void colour_print_heading(const char *text)
{
	printf("%s%s%s\n", colour_on(STDOUT_FILENO, COLOUR_HEADING), text,
	       colour_off(STDOUT_FILENO));
}
