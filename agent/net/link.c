/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/net/link.h"

#include <linux/rtnetlink.h>
#include <linux/veth.h>
#include <sched.h>
#include <string.h>
#include <sys/random.h>

#include "agent/net/device.h"
#include "agent/net/sysctl.h"
#include "agent/net/uplink.h"
#include "base/file.h"
#include "schemas/address.h"

#define OWN_NETNS "/proc/thread-self/ns/net"
#define CREATE (NLM_F_CREATE | NLM_F_EXCL)
#define WORKER_POLL_US 100
#define WORKER_POLLS 50000

/* One end of the pair, and a socket in the namespace where it lives. */
struct end {
	struct netlink netlink;
	uint32_t slot;
	uint32_t number; /* SANDBOX_END_HOST or SANDBOX_END_INSIDE */
	int ifindex;
};

static void end_close(struct end *end)
{
	netlink_close(&end->netlink);
}

static void name_slot(char name[static IFNAMSIZ], uint32_t slot)
{
	snprintf(name, IFNAMSIZ, NET_LINK_PREFIX "%u", slot % SANDBOX_SLOTS);
}

/* Going on in a sandbox's namespace by mistake would be worse than stopping. */
void net_link_leave(int *home_fd)
{
	if (*home_fd >= 0 && setns(*home_fd, CLONE_NEWNET) < 0)
		abort();
	closep(home_fd);
}

int net_link_enter(const struct net_link *link)
{
	_cleanup_close_ int home_fd = open(OWN_NETNS, O_RDONLY | O_CLOEXEC);

	return home_fd < 0 || setns(link->netns_fd, CLONE_NEWNET) < 0 ? -errno : TAKE_FD(home_fd);
}

static void put_mac(struct nlmsghdr *message, uint16_t type, uint32_t slot, uint32_t end)
{
	mnl_attr_put(message, type, ETH_ALEN, mac_of_slot(slot, end).bytes);
}

static void put_address(struct nlmsghdr *message, uint16_t type, int family, uint32_t slot,
                        uint32_t end)
{
	if (family == AF_INET)
		mnl_attr_put_u32(message, type, address_of_slot4(slot, end).words[3]);
	else
		mnl_attr_put(message, type, sizeof(struct address),
		             address_of_slot6(slot, end).bytes);
}

static void put_device(struct nlmsghdr *message, const char *name, uint32_t slot, uint32_t end,
                       unsigned int mtu)
{
	mnl_attr_put_strz(message, IFLA_IFNAME, name);
	put_mac(message, IFLA_ADDRESS, slot, end);
	mnl_attr_put_u32(message, IFLA_MTU, mtu);
	/* The default is a pair of queues for each CPU, which veth does not use. */
	mnl_attr_put_u32(message, IFLA_NUM_TX_QUEUES, 1);
	mnl_attr_put_u32(message, IFLA_NUM_RX_QUEUES, 1);
}

static int add_pair(struct netlink *netlink, const struct net_link *link, unsigned int mtu)
{
	const struct ifinfomsg header = {};
	struct nlmsghdr *message =
		netlink_begin(netlink, RTM_NEWLINK, CREATE, &header, sizeof(header));
	struct nlattr *info, *data, *peer;

	put_device(message, link->name, link->slot, SANDBOX_END_HOST, mtu);
	info = mnl_attr_nest_start(message, IFLA_LINKINFO);
	mnl_attr_put_strz(message, IFLA_INFO_KIND, "veth");
	data = mnl_attr_nest_start(message, IFLA_INFO_DATA);
	peer = mnl_attr_nest_start(message, VETH_INFO_PEER);
	mnl_nlmsg_put_extra_header(message, sizeof(header));
	put_device(message, NET_LINK_INSIDE, link->slot, SANDBOX_END_INSIDE, mtu);
	mnl_attr_put_u32(message, IFLA_NET_NS_FD, link->netns_fd);
	mnl_attr_nest_end(message, peer);
	mnl_attr_nest_end(message, data);
	mnl_attr_nest_end(message, info);
	return netlink_call(netlink, NULL, NULL);
}

/* Starts at random: a slot that was just freed still has entries in conntrack. */
static int claim_slot(struct net_link *link, struct error *err)
{
	_cleanup_netlink_ struct netlink netlink = {};
	unsigned int mtu = uplink_mtu();
	uint16_t first = 0;
	int r = netlink_open(&netlink, NETLINK_ROUTE);

	if (r < 0)
		return error_errno(err, r, "cannot open a netlink socket");
	if (getrandom(&first, sizeof(first), GRND_NONBLOCK) < 0)
		first = getpid();
	for (uint32_t i = 0; i < SANDBOX_SLOTS; i++) {
		link->slot = (first + i) % SANDBOX_SLOTS;
		name_slot(link->name, link->slot);
		r = add_pair(&netlink, link, mtu);
		if (r == -EEXIST)
			continue;
		if (r < 0)
			return error_errno(err, r, "cannot make the veth pair %s", link->name);
		link->ifindex = (int)if_nametoindex(link->name);
		return link->ifindex ? 0 : error_errno(err, errno, "cannot find %s", link->name);
	}
	return error_set(err, ENOSPC, "all %d sandbox links are in use", SANDBOX_SLOTS);
}

static int make_namespace(struct net_link *link)
{
	_cleanup_(net_link_leave) int home_fd = open(OWN_NETNS, O_RDONLY | O_CLOEXEC);

	if (home_fd < 0 || unshare(CLONE_NEWNET) < 0)
		return -errno;
	link->netns_fd = open(OWN_NETNS, O_RDONLY | O_CLOEXEC);
	if (link->netns_fd < 0)
		return -errno;
	/* The workload has no capabilities, and its own port 80 is nobody else's. */
	return file_printf(AT_FDCWD, "/proc/sys/net/ipv4/ip_unprivileged_port_start", "0");
}

int net_link_create(struct net_link *link, struct error *err)
{
	int r;

	*link = (struct net_link){ .netns_fd = -1 };
	r = make_namespace(link);
	r = r < 0 ? error_errno(err, r, "cannot make a network namespace") : claim_slot(link, err);
	if (r < 0)
		net_link_destroy(link);
	return r;
}

/* Static addresses only: no link-local one, and no router is asked for or listened to. */
static int enable_quiet_ipv6(const char *interface)
{
	int r = interface_sysctl_set(AF_INET6, interface, "addr_gen_mode", IN6_ADDR_GEN_MODE_NONE);

	r = r ?: interface_sysctl_set(AF_INET6, interface, "accept_ra", 0);
	return r ?: interface_sysctl_set(AF_INET6, interface, "disable_ipv6", 0);
}

static int set_flags(struct netlink *netlink, int ifindex, unsigned int flags)
{
	const struct ifinfomsg header = { .ifi_index = ifindex,
		                          .ifi_flags = flags,
		                          .ifi_change = flags };

	netlink_begin(netlink, RTM_SETLINK, 0, &header, sizeof(header));
	return netlink_call(netlink, NULL, NULL);
}

static int enter_inside(struct end *inside, const struct net_link *link, bool ipv6)
{
	_cleanup_(net_link_leave) int home_fd = net_link_enter(link);
	int r;

	if (home_fd < 0)
		return home_fd;
	inside->ifindex = (int)if_nametoindex(NET_LINK_INSIDE);
	if (!inside->ifindex)
		return -errno;
	r = netlink_open(&inside->netlink, NETLINK_ROUTE);
	r = r ?: set_flags(&inside->netlink, (int)if_nametoindex("lo"), IFF_UP);
	return r < 0 || !ipv6 ? r : enable_quiet_ipv6(NET_LINK_INSIDE);
}

/* A kernel worker notices the carrier. Until it has, a first packet would be lost. */
static int await_carrier(struct end *end)
{
	for (int i = 0; i < WORKER_POLLS; i++) {
		struct device device;
		int r = device_get(&end->netlink, end->ifindex, NULL, &device);

		if (r < 0 || device.running)
			return r;
		usleep(WORKER_POLL_US);
	}
	return -ETIMEDOUT;
}

static int note_route_type(const struct nlmsghdr *message, void *type)
{
	const struct rtmsg *header = mnl_nlmsg_get_payload(message);

	*(int *)type = header->rtm_type;
	return MNL_CB_OK;
}

/* Even without duplicate detection, it is a worker that makes an IPv6 address the host's own. */
static int await_ipv6(struct end *end)
{
	const struct rtmsg header = { .rtm_family = AF_INET6, .rtm_dst_len = 128 };

	for (int i = 0; i < WORKER_POLLS; i++) {
		struct nlmsghdr *message =
			netlink_begin(&end->netlink, RTM_GETROUTE, 0, &header, sizeof(header));
		int type = RTN_UNSPEC;

		put_address(message, RTA_DST, AF_INET6, end->slot, end->number);
		if (netlink_call(&end->netlink, note_route_type, &type) == 0 && type == RTN_LOCAL)
			return 0;
		usleep(WORKER_POLL_US);
	}
	return -ETIMEDOUT;
}

static int add_address(struct end *end, int family)
{
	const struct ifaddrmsg header = { .ifa_family = family,
		                          .ifa_prefixlen = family == AF_INET ? NET_LINK_PREFIX4
		                                                             : NET_LINK_PREFIX6,
		                          .ifa_flags = family == AF_INET ? 0 : IFA_F_NODAD,
		                          .ifa_index = end->ifindex };
	struct nlmsghdr *message =
		netlink_begin(&end->netlink, RTM_NEWADDR, CREATE, &header, sizeof(header));

	put_address(message, IFA_LOCAL, family, end->slot, end->number);
	return netlink_call(&end->netlink, NULL, NULL);
}

static int add_neighbour(struct end *end, int family, uint32_t other)
{
	const struct ndmsg header = { .ndm_family = family,
		                      .ndm_ifindex = end->ifindex,
		                      .ndm_state = NUD_PERMANENT };
	struct nlmsghdr *message = netlink_begin(
		&end->netlink, RTM_NEWNEIGH, NLM_F_CREATE | NLM_F_REPLACE, &header, sizeof(header));

	put_address(message, NDA_DST, family, end->slot, other);
	put_mac(message, NDA_LLADDR, end->slot, other);
	return netlink_call(&end->netlink, NULL, NULL);
}

static int add_default_route(struct end *inside, int family)
{
	const struct rtmsg header = { .rtm_family = family,
		                      .rtm_table = RT_TABLE_MAIN,
		                      .rtm_protocol = RTPROT_STATIC,
		                      .rtm_type = RTN_UNICAST };
	struct nlmsghdr *message =
		netlink_begin(&inside->netlink, RTM_NEWROUTE, CREATE, &header, sizeof(header));

	put_address(message, RTA_GATEWAY, family, inside->slot, SANDBOX_END_HOST);
	mnl_attr_put_u32(message, RTA_OIF, inside->ifindex);
	return netlink_call(&inside->netlink, NULL, NULL);
}

static int add_family(struct end *host, struct end *inside, int family)
{
	int r = add_address(host, family);

	r = r ?: add_address(inside, family);
	r = r ?: add_neighbour(host, family, inside->number);
	r = r ?: add_neighbour(inside, family, host->number);
	return r ?: add_default_route(inside, family);
}

int net_link_activate(struct net_link *link, struct error *err)
{
	_cleanup_(end_close) struct end host = { .slot = link->slot,
		                                 .number = SANDBOX_END_HOST,
		                                 .ifindex = link->ifindex };
	_cleanup_(end_close) struct end inside = { .slot = link->slot,
		                                   .number = SANDBOX_END_INSIDE };
	int r = enable_quiet_ipv6(link->name);
	bool ipv6 = r != -ENOENT;

	r = ipv6 ? r : 0;
	r = r ?: interface_sysctl_set(AF_INET, link->name, "forwarding", 1);
	r = r ?: netlink_open(&host.netlink, NETLINK_ROUTE);
	r = r ?: enter_inside(&inside, link, ipv6);
	r = r ?: set_flags(&host.netlink, host.ifindex, IFF_UP);
	/* NOARP also keeps IPv6 from joining, and announcing, a group for neighbour discovery. */
	r = r ?: set_flags(&inside.netlink, inside.ifindex, IFF_UP | IFF_NOARP);
	r = r ?: await_carrier(&host);
	r = r ?: await_carrier(&inside);
	if (r < 0)
		return error_errno(err, r, "cannot bring %s up", link->name);

	r = add_family(&host, &inside, AF_INET);
	if (!r && ipv6)
		r = add_family(&host, &inside, AF_INET6) ?: await_ipv6(&host) ?: await_ipv6(&inside);
	if (r < 0)
		return error_errno(err, r, "cannot give %s its addresses and routes", link->name);
	link->ipv6 = ipv6 && interface_sysctl_get(AF_INET6, "all", "forwarding") > 0 &&
	             uplink_has_ipv6();
	return 0;
}

void net_link_remove_orphan(uint32_t slot, int ifindex)
{
	const struct ifinfomsg header = { .ifi_index = ifindex };
	_cleanup_netlink_ struct netlink netlink = {};
	char name[IFNAMSIZ];

	name_slot(name, slot);
	if (ifindex <= 0 || (int)if_nametoindex(name) != ifindex ||
	    netlink_open(&netlink, NETLINK_ROUTE) < 0)
		return;
	netlink_begin(&netlink, RTM_DELLINK, 0, &header, sizeof(header));
	netlink_call(&netlink, NULL, NULL);
}

void net_link_destroy(struct net_link *link)
{
	net_link_remove_orphan(link->slot, link->ifindex);
	link->ifindex = 0;
	closep(&link->netns_fd);
}
