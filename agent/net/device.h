/* SPDX-License-Identifier: Apache-2.0 */
/* What the kernel says of a network device. */
#pragma once

#include <linux/if_ether.h>
#include <net/if.h>
#include <stdbool.h>

#include "agent/net/netlink.h"

#define NO_NAMESPACE (-1)

struct device {
	int ifindex;
	char name[IFNAMSIZ];
	char kind[16]; /* "veth", "bridge"...; empty for hardware and for loopback */
	bool loopback;
	bool running;
	bool has_xdp;
	int master;         /* or 0 */
	int peer;           /* its index in peer_namespace */
	int peer_namespace; /* as this one numbers it; NO_NAMESPACE if the device leads to none */
	uint8_t mac[ETH_ALEN];
};

/* By its index or, if that is 0, by its name. -ENODEV if there is none. */
int device_get(struct netlink *netlink, int ifindex, const char *name, struct device *out);
/* The first that `wanted` is true of, or -ENODEV. */
int device_find(struct netlink *netlink, bool (*wanted)(const struct device *, const void *),
                const void *context, struct device *out);
/* The number that the socket's namespace has for another, or NO_NAMESPACE. */
int device_namespace_number(struct netlink *netlink, int netns_fd, int *out);
/* Whether it has any address but a link-local one of IPv6. */
bool device_has_address(struct netlink *netlink, int ifindex);
