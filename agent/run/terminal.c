/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/run/terminal.h"

#include <string.h>
#include <sys/ioctl.h>
#include <termios.h>

#include "base/fd.h"
#include "base/text.h"

static struct termios saved;
static bool changed, raw;

bool terminal_is_ours(void)
{
	pid_t foreground = tcgetpgrp(STDIN_FILENO);

	return isatty(STDIN_FILENO) && isatty(STDOUT_FILENO) &&
	       (foreground < 0 || foreground == getpgrp());
}

Corpoclaw__WindowSize terminal_size(void)
{
	Corpoclaw__WindowSize size = CORPOCLAW__WINDOW_SIZE__INIT;
	struct winsize window = {};

	ioctl(STDOUT_FILENO, TIOCGWINSZ, &window);
	size.rows = window.ws_row;
	size.columns = window.ws_col;
	return size;
}

void terminal_make_raw(void)
{
	struct termios modes;

	if (!changed && tcgetattr(STDIN_FILENO, &saved) < 0)
		return;
	modes = saved;
	cfmakeraw(&modes);
	changed = raw = tcsetattr(STDIN_FILENO, TCSADRAIN, &modes) == 0;
}

void terminal_wake_on(char key)
{
	struct termios modes;

	if (!changed && tcgetattr(STDIN_FILENO, &saved) < 0)
		return;
	modes = saved;
	modes.c_iflag &= ~IXON;
	modes.c_cc[VEOL] = key;
	changed = tcsetattr(STDIN_FILENO, TCSADRAIN, &modes) == 0;
}

void terminal_restore(void)
{
	if (changed)
		tcsetattr(STDIN_FILENO, TCSADRAIN, &saved);
	changed = raw = false;
}

void terminal_reset_modes(void)
{
	/* Ends an open sequence; then colours, main screen, cursor, mouse, focus and paste reports.
	 */
	static const char reset[] =
		"\030\033[0m\033[?1047l\033[?25h\033[?1000l\033[?1002l\033[?1003l"
		"\033[?1004l\033[?1006l\033[?2004l\r\n";

	if (raw)
		fd_write_all(STDOUT_FILENO, reset, strlen(reset));
}

void terminal_say_in(enum colour colour, const char *text)
{
	const char *newline = raw && isatty(STDERR_FILENO) ? "\r\n" : "\n";
	_cleanup_buffer_ struct buffer out = {};

	while (*text) {
		size_t length = strcspn(text, "\n");
		bool continued = *text == ' ' || text_starts_with(text, "corpoclaw: ");

		buffer_printf(&out, "%s%s%.*s%s%s", colour_on(STDERR_FILENO, colour),
		              continued ? "" : "corpoclaw: ", (int)length, text,
		              colour ? colour_off(STDERR_FILENO) : "", newline);
		colour = COLOUR_NONE;
		text += length + !!text[length];
	}
	fd_write_all(STDERR_FILENO, out.data, out.size);
}

void terminal_say(const char *text)
{
	terminal_say_in(COLOUR_NONE, text);
}
