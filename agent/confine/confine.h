/* SPDX-License-Identifier: Apache-2.0 */
/* The unprivileged children that parse a workload's bytes, and what they give up before they do. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <sys/types.h>

/* Above the sandboxes' ids. A sink or the metrics server adds a pid that no other of them does. */
#define HELPER_FIRST_ID 0x71000000U
#define HELPER_LAST_ID (HELPER_FIRST_ID + (1U << 22) - 1)

struct confinement {
	uid_t id;         /* becomes its user and group */
	pid_t parent;     /* it dies with this one */
	const int *calls; /* SCMP_SYS(); memory and the C library's own needs come on top */
	size_t call_count;
	bool keeps_user; /* for a caller that is not root, and so cannot become another */
	bool makes_ip_sockets;
	bool sends_on_connections; /* sendto() without an address, with which it could connect */
};

/* As fork(), or -errno. Each side gets its end of a SOCK_SEQPACKET pair; the child hears no signal.
 */
pid_t confine_fork(int *channel);
/* Kills and reaps the child, if there is one, and zeroes `pid`. Returns its wait status, or 0. */
int confine_end_child(pid_t *pid);

/* Drops every descriptor but those listed, and all memory that is shared with the parent. */
int confine_shed_inheritance(const int *keep, size_t count);
int confine_process(const struct confinement *confinement);
