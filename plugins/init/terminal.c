/* SPDX-License-Identifier: Apache-2.0 */
#include "plugins/init/terminal.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <termios.h>

#include "base/fd.h"
#include "plugins/init/keys.h"

/* More than a terminal holds. A process left in the background could write for ever. */
#define DRAIN_MAX (1u << 20)

int terminal_open(struct terminal *terminal, int keys_fd, int screen_fd, bool partial)
{
	const int flags = O_RDWR | O_NOCTTY | O_CLOEXEC | O_NONBLOCK;
	struct termios modes;
	int r;

	terminal->partial = partial;
	terminal->master = posix_openpt(flags);
	if (terminal->master < 0 || unlockpt(terminal->master) < 0 ||
	    ptsname_r(terminal->master, terminal->name, sizeof(terminal->name)))
		return -errno;
	setsid(); /* most runtimes have done so */
	terminal->slave = open(terminal->name, flags);
	if (terminal->slave < 0 || ioctl(terminal->slave, TIOCSCTTY, 0) < 0 ||
	    tcgetattr(terminal->slave, &modes) < 0)
		return -errno;
	/* Pagers and password prompts open /dev/tty, which there always fails. */
	if (partial && (unlink("/dev/tty") < 0 || symlink(terminal->name, "/dev/tty") < 0))
		return -errno;
	modes.c_iflag |= IUTF8;
	if (tcsetattr(terminal->slave, TCSANOW, &modes) < 0)
		return -errno;

	terminal->keys.from = keys_fd;
	terminal->keys.to = terminal->screen.from = terminal->master;
	terminal->screen.to = screen_fd;
	r = fd_set_nonblocking(keys_fd);
	return r < 0 ? r : fd_set_nonblocking(screen_fd);
}

void terminal_resize(const struct terminal *terminal, uint16_t rows, uint16_t columns)
{
	ioctl(terminal->master, TIOCSWINSZ, &(struct winsize){ .ws_row = rows, .ws_col = columns });
	if (terminal->partial)
		keys_signal_foreground(terminal->slave, SIGWINCH);
}

static struct pollfd relay_wanted(const struct relay *relay)
{
	if (relay->from >= 0 && relay->start < relay->end)
		return (struct pollfd){ .fd = relay->to, .events = POLLOUT };
	return (struct pollfd){ .fd = relay->from, .events = POLLIN };
}

static void relay_step(const struct terminal *terminal, struct relay *relay)
{
	ssize_t moved;

	if (relay->start == relay->end) {
		moved = read(relay->from, relay->data, sizeof(relay->data));
		if (moved <= 0) {
			if (!moved || errno != EAGAIN)
				relay->from = -1;
			return;
		}
		relay->start = 0;
		relay->end = moved;
	}
	if (terminal->partial && relay == &terminal->keys)
		moved = keys_write(terminal->master, terminal->slave, relay->data + relay->start,
		                   relay->end - relay->start);
	else
		moved = write(relay->to, relay->data + relay->start, relay->end - relay->start);
	if (moved >= 0)
		relay->start += moved;
	else if (errno != EAGAIN)
		relay->from = -1;
}

void terminal_prepare_poll(const struct terminal *terminal, struct pollfd *fds)
{
	fds[0] = relay_wanted(&terminal->keys);
	fds[1] = relay_wanted(&terminal->screen);
}

void terminal_relay(struct terminal *terminal, const struct pollfd *fds)
{
	if (fds[0].revents)
		relay_step(terminal, &terminal->keys);
	if (fds[1].revents)
		relay_step(terminal, &terminal->screen);
	/* With nobody to see the screen, hang up rather than let the command block on it. */
	if (terminal->screen.from < 0 && terminal->master >= 0) {
		keys_signal_foreground(terminal->slave, SIGHUP);
		terminal->keys.from = -1;
		closep(&terminal->master);
	}
}

void terminal_drain(struct terminal *terminal)
{
	struct relay *screen = &terminal->screen;

	for (size_t total = 0; screen->from >= 0 && total < DRAIN_MAX; total += screen->end) {
		ssize_t got;

		if (fd_write_all(screen->to, screen->data + screen->start,
		                 screen->end - screen->start) < 0)
			return;
		got = read(screen->from, screen->data, sizeof(screen->data));
		if (got <= 0)
			return;
		screen->start = 0;
		screen->end = got;
	}
}
