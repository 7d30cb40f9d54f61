/* SPDX-License-Identifier: Apache-2.0 */
/* An address with its port, and a flag, as the socket calls want them. */
#pragma once

#include <netinet/in.h>
#include <string.h>

#include "schemas/address.h"

union socket_address {
	struct sockaddr any;
	struct sockaddr_in ipv4;
	struct sockaddr_in6 ipv6; /* has its port in the same place */
};

static inline union socket_address socket_address_of(struct address address, uint16_t port)
{
	union socket_address place = { .ipv6 = { .sin6_family = AF_INET6,
		                                 .sin6_port = htons(port) } };

	if (address_is_ipv4(&address)) {
		place.ipv4.sin_family = AF_INET;
		place.ipv4.sin_addr.s_addr = address.words[3];
	} else {
		memcpy(&place.ipv6.sin6_addr, &address, sizeof(address));
	}
	return place;
}

static inline int socket_switch_on(int fd, int level, int option)
{
	return setsockopt(fd, level, option, &(int){ 1 }, sizeof(int));
}
