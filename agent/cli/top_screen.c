/* SPDX-License-Identifier: Apache-2.0 */
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/ioctl.h>
#include <termios.h>

#include "agent/cli/top.h"
#include "base/clock.h"
#include "base/fd.h"

/* The other screen, no cursor, and no wrapping: a wide character may make a line too long. */
#define ENTER "\033[?1049h\033[?25l\033[?7l"
#define LEAVE "\033[0m\033[?7h\033[?25h\033[?1049l"
#define CTRL_D 4

static struct termios saved;
static volatile sig_atomic_t is_open, has_keys, needs_drawing;

/* These two are called from signal handlers, so that a wait for the agent cannot delay them. */
static void take_terminal(void)
{
	struct termios modes;

	if (is_open)
		return;
	has_keys = tcgetattr(STDIN_FILENO, &saved) == 0;
	modes = saved;
	modes.c_lflag &= ~(ICANON | ECHO);
	modes.c_cc[VMIN] = 1;
	modes.c_cc[VTIME] = 0;
	is_open = true;
	if (has_keys)
		tcsetattr(STDIN_FILENO, TCSANOW, &modes);
	fd_write_all(STDOUT_FILENO, ENTER, strlen(ENTER));
}

void top_screen_close(void)
{
	if (!is_open)
		return;
	fd_write_all(STDOUT_FILENO, LEAVE, strlen(LEAVE));
	if (has_keys)
		tcsetattr(STDIN_FILENO, TCSAFLUSH, &saved);
	is_open = false;
}

static void on_signal(int number)
{
	int saved_errno = errno;
	bool was_open = is_open;

	needs_drawing = true;
	if (number == SIGWINCH)
		return;
	top_screen_close();
	if (number != SIGTSTP)
		signal(number, SIG_DFL);
	raise(number == SIGTSTP ? SIGSTOP : number);
	if (number == SIGTSTP && was_open)
		take_terminal();
	errno = saved_errno;
}

void top_screen_open(void)
{
	static const int caught[] = { SIGINT, SIGTERM, SIGQUIT, SIGHUP, SIGTSTP, SIGWINCH };
	struct sigaction action = { .sa_handler = on_signal, .sa_flags = SA_RESTART };

	for (size_t i = 0; i < ARRAY_SIZE(caught); i++)
		sigaction(caught[i], &action, NULL);
	take_terminal();
}

void top_screen_show(Corpoclaw__Overview *overview)
{
	_cleanup_buffer_ struct buffer frame = {};
	struct winsize size = {};

	needs_drawing = false;
	ioctl(STDOUT_FILENO, TIOCGWINSZ, &size);
	top_draw(overview, (struct top_window){ size.ws_row ?: 24, size.ws_col ?: 80 }, &frame);
	fd_write_all(STDOUT_FILENO, frame.data, frame.size);
}

bool top_screen_wait(Corpoclaw__Overview *overview, uint64_t ms)
{
	uint64_t deadline = clock_ns(CLOCK_MONOTONIC) / NS_PER_MS + ms, now;

	while ((now = clock_ns(CLOCK_MONOTONIC) / NS_PER_MS) < deadline) {
		struct pollfd waits[] = { { .fd = has_keys ? STDIN_FILENO : -1, .events = POLLIN },
			                  { .fd = STDOUT_FILENO } };
		char key = 0;

		if (needs_drawing)
			top_screen_show(overview);
		if (poll(waits, ARRAY_SIZE(waits), (int)(deadline - now)) <= 0)
			continue;
		if (waits[1].revents || read(STDIN_FILENO, &key, 1) <= 0 || key == 'q' ||
		    key == 'Q' || key == CTRL_D)
			return false;
	}
	return true;
}
