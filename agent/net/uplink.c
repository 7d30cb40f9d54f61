/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/net/uplink.h"

#include <linux/if_ether.h>
#include <linux/rtnetlink.h>
#include <netinet/in.h>
#include <string.h>

#include "agent/net/netlink.h"
#include "base/macro.h"
#include "schemas/address.h"

#define LOOPBACK_IFINDEX 1
#define IPV6_MTU_MIN 1280
#define SOME_PUBLIC_IPV4 0xcb007101u /* 203.0.113.1 */

static int note_route_out(const struct nlmsghdr *message, void *found)
{
	const struct rtmsg *route = mnl_nlmsg_get_payload(message);
	const struct nlattr *target = netlink_find(message, sizeof(*route), RTA_DST);
	const struct nlattr *device = netlink_find(message, sizeof(*route), RTA_OIF);
	struct in6_addr network = {};

	if (target)
		memcpy(&network, mnl_attr_get_payload(target), sizeof(network));
	if (route->rtm_family != AF_INET6 || route->rtm_type != RTN_UNICAST ||
	    (device && mnl_attr_get_u32(device) == LOOPBACK_IFINDEX) ||
	    IN6_IS_ADDR_LINKLOCAL(&network) || IN6_IS_ADDR_MULTICAST(&network) ||
	    network.s6_addr32[0] == htonl(SANDBOX_NET6))
		return MNL_CB_OK;
	*(bool *)found = true;
	return MNL_CB_STOP;
}

bool uplink_has_ipv6(void)
{
	const struct rtmsg filter = { .rtm_family = AF_INET6, .rtm_type = RTN_UNICAST };
	_cleanup_netlink_ struct netlink netlink = {};
	bool found = false;

	if (netlink_open(&netlink, NETLINK_ROUTE) < 0)
		return false;
	netlink_begin(&netlink, RTM_GETROUTE, NLM_F_DUMP, &filter, sizeof(filter));
	netlink_call(&netlink, note_route_out, &found);
	return found;
}

unsigned int uplink_mtu(void)
{
	const struct sockaddr_in far = { .sin_family = AF_INET,
		                         .sin_port = htons(IPPORT_RESERVED),
		                         .sin_addr.s_addr = htonl(SOME_PUBLIC_IPV4) };
	_cleanup_close_ int fd = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
	socklen_t size = sizeof(int);
	int mtu;

	/* Connecting a datagram socket only looks the route up, by the host's own rules. */
	if (fd < 0 || connect(fd, (const struct sockaddr *)&far, sizeof(far)) < 0 ||
	    getsockopt(fd, IPPROTO_IP, IP_MTU, &mtu, &size) < 0)
		return ETH_DATA_LEN;
	return MAX(IPV6_MTU_MIN, MIN(mtu, ETH_DATA_LEN));
}
