/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Ctrl-C, Ctrl-\ and Ctrl-Z on gVisor. Its terminal sends their signals in raw mode too, hands the
 * key to the reader as well, and holds it back behind any unread line. So init acts on them itself.
 */
#pragma once

#include <sys/types.h>

/* `slave` is the caller's controlling terminal. */
void keys_signal_foreground(int slave, int number);
/* As write() to the master, which may take fewer bytes than it was given. */
ssize_t keys_write(int master, int slave, const char *keys, size_t size);
