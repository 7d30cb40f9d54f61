/* SPDX-License-Identifier: Apache-2.0 */
#include "plugins/init/keys.h"

#include <signal.h>
#include <string.h>
#include <sys/ttydefaults.h>
#include <termios.h>
#include <unistd.h>

#include "base/macro.h"

#define LINE_SIZE 4096

/*
 * In raw mode the terminal's own notion of each key is moved to a byte that UTF-8 never uses. It is
 * not moved back, which would race with a program that restores its modes on seeing the key.
 */
static const struct signal_key {
	int slot;
	int signal;
	cc_t usual;
	cc_t parked;
} signal_keys[] = {
	{ VINTR, SIGINT, CINTR, 0xfd },
	{ VQUIT, SIGQUIT, CQUIT, 0xfe },
	{ VSUSP, SIGTSTP, CSUSP, 0xff },
};

static const struct signal_key *find_key(const struct termios *modes, cc_t byte)
{
	for (const struct signal_key *key = signal_keys;
	     key < signal_keys + ARRAY_SIZE(signal_keys); key++) {
		cc_t set = modes->c_cc[key->slot];

		if (byte == (set == key->parked ? key->usual : set))
			return key;
	}
	return NULL;
}

static void discard_input(int master, int slave, const struct termios *modes)
{
	char line[LINE_SIZE];

	while (read(slave, line, sizeof(line)) > 0)
		continue;
	if (modes->c_lflag & ICANON) {
		memset(line, modes->c_cc[VERASE], sizeof(line));
		(void)!write(master, line, sizeof(line));
	}
}

void keys_signal_foreground(int slave, int number)
{
	pid_t job = tcgetpgrp(slave);

	if (job > 1)
		kill(-job, number);
}

ssize_t keys_write(int master, int slave, const char *keys, size_t size)
{
	const struct signal_key *key;
	struct termios modes;
	size_t plain = 0;

	if (tcgetattr(slave, &modes) < 0)
		return -1;
	while (plain < size && !find_key(&modes, keys[plain]))
		plain++;
	key = find_key(&modes, keys[0]);
	if (!key)
		return write(master, keys, plain);

	if (!(modes.c_lflag & ISIG) || keys[0] == _POSIX_VDISABLE) {
		for (size_t i = 0; i < ARRAY_SIZE(signal_keys); i++)
			if (modes.c_cc[signal_keys[i].slot] == (cc_t)keys[0])
				modes.c_cc[signal_keys[i].slot] = signal_keys[i].parked;
		return tcsetattr(slave, TCSANOW, &modes) < 0 ? -1 : write(master, keys, 1);
	}
	if (!(modes.c_lflag & NOFLSH))
		discard_input(master, slave, &modes);
	if (modes.c_lflag & ECHO)
		(void)!write(slave, (char[]){ '^', (char)(keys[0] ^ 0x40) }, 2);
	keys_signal_foreground(slave, key->signal);
	return 1;
}
