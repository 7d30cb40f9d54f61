/* SPDX-License-Identifier: Apache-2.0 */
/* One sandbox's network namespace and the veth pair that leads out of it. */
#pragma once

#include <linux/if_ether.h>
#include <net/if.h>
#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"

#define NET_LINK_PREFIX "cclaw" /* and the slot: the name of the host's end */
#define NET_LINK_INSIDE "eth0"
#define NET_LINK_PREFIX4 30
#define NET_LINK_PREFIX6 64

struct net_link {
	uint32_t slot; /* unique in the host's network namespace; gives the addresses */
	int ifindex;   /* of the host's end */
	char name[IFNAMSIZ];
	int netns_fd; /* owned; the namespace has no name and no mount */
	bool ipv6; /* the link has IPv6 addresses, and the host forwards it and has a route out */
};

/* Claims a free slot and makes the namespace and the pair. Nothing can pass yet. */
int net_link_create(struct net_link *link, struct error *err);
/* Adds addresses and routes and brings both ends up. The filter must be attached by now. */
int net_link_activate(struct net_link *link, struct error *err);
/* Deletes the pair, which frees the slot, and closes the namespace. Takes tens of ms. */
void net_link_destroy(struct net_link *link);
/* For a link whose maker is gone: deletes it if that slot still has that interface index. */
void net_link_remove_orphan(uint32_t slot, int ifindex);

/* Moves this thread into the link's namespace. Returns the way back, for net_link_leave(). */
int net_link_enter(const struct net_link *link);
void net_link_leave(int *home_fd);

/*
 * Attaches both programs to the host's end, ahead of all others: through tcx where the kernel has
 * it, else clsact. They stay until the link is deleted, whatever becomes of this process.
 * `mechanism` is set to "tcx" or "clsact".
 */
int net_link_attach(const struct net_link *link, int from_sandbox_fd, int to_sandbox_fd,
                    const char **mechanism, struct error *err);
/* Attaches a program to what comes in at a device of the sandbox's. */
int net_link_attach_inside(const struct net_link *link, const char *device, int program_fd);
/* The fallback of net_link_attach(), by itself. */
int net_link_attach_clsact(const struct net_link *link, int from_sandbox_fd, int to_sandbox_fd);
