/* SPDX-License-Identifier: Apache-2.0 */
/* One request at a time over a netlink socket, which stays in the namespace it was opened in. */
#pragma once

#include <libmnl/libmnl.h>

#include "base/cleanup.h"

struct netlink {
	struct mnl_socket *socket;
	uint32_t sequence;
	_Alignas(struct nlmsghdr) char request[1024];
};

int netlink_open(struct netlink *netlink, int bus);
void netlink_close(struct netlink *netlink);
#define _cleanup_netlink_ _cleanup_(netlink_close)

/* Starts the next request with its family's header. The caller adds attributes. */
struct nlmsghdr *netlink_begin(struct netlink *netlink, uint16_t type, uint16_t flags,
                               const void *header, size_t size);
/*
 * Sends the request and passes each reply to `each`, which may be NULL. After a dump that `each`
 * stopped early, the socket is only good for closing.
 */
int netlink_call(struct netlink *netlink, mnl_cb_t each, void *context);
/* The attribute of a message whose family's header has `header_size` bytes, or NULL. */
const struct nlattr *netlink_find(const struct nlmsghdr *message, size_t header_size,
                                  uint16_t type);
/* The same within another attribute, which may be NULL. */
const struct nlattr *netlink_find_nested(const struct nlattr *nest, uint16_t type);
