/* SPDX-License-Identifier: Apache-2.0 */
/* What the host's routing tables say about the way out. Nothing here sends a packet. */
#pragma once

#include <stdbool.h>

/* Whether any IPv6 route leads somewhere other than link-local space, this host or a sandbox. */
bool uplink_has_ipv6(void);
/* The MTU of the default route, held between IPv6's minimum and Ethernet's. */
unsigned int uplink_mtu(void);
