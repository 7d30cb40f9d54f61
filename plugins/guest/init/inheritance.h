/* SPDX-License-Identifier: Apache-2.0 */
/* What the sandbox's init gets in a guest, ours or Kata's: its descriptors and the host's files. */
#pragma once

#include <sys/types.h>

#include "wire/order.h"

#define INIT_FD_COUNT (INIT_FD_END - INIT_FD_STDIN)

struct inheritance {
	int fds[INIT_FD_COUNT]; /* from INIT_FD_STDIN on */
	uid_t uid;
	gid_t gid;
};

#define INHERITANCE_INIT { .fds = { -1, -1, -1, -1, -1, -1 } }

/* From an ORDER_LAUNCH. `control` becomes our end of init's socket, with INIT_GO sent. */
int inheritance_make(struct inheritance *out, int relay, struct reader order, int *control);
void inheritance_close(struct inheritance *inheritance);
/* In the child: the first before it changes its root, the second after. That may not return. */
int inheritance_open_program(void);
int inheritance_execute(const struct inheritance *inheritance, int program);

/* Mounts what the host serves on STREAM_FILES. */
int view_mount(int relay, const char *target);
/* A memfd with these contents. */
int memory_file(struct order_value contents);
