/* SPDX-License-Identifier: Apache-2.0 */
/* Finding the pair, and making sure that it is the pod's only way out. */
#include "agent/net/foreign.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "agent/net/device.h"
#include "agent/net/link.h"
#include "agent/net/order.h"
#include "base/file.h"

/* With no tie to another namespace these lead nowhere. Each loaded tunnel module makes one. */
static const char *const inner_kinds[] = {
	"bridge", "dummy",   "erspan", "gre", "gretap", "ifb",  "ip6gre", "ip6tnl",
	"ipip",   "macvtap", "sit",    "tun", "veth",   "vlan", "vti",    "vti6",
};

static bool leads_out(const struct device *device, const void *context)
{
	const struct foreign_link *link = context;

	if (device->loopback || device->ifindex == link->inside_ifindex)
		return false;
	if (link->has_tunnel && !strcmp(device->kind, "vxlan"))
		return false;
	for (size_t i = 0; i < ARRAY_SIZE(inner_kinds); i++)
		if (!strcmp(device->kind, inner_kinds[i]))
			return device->peer_namespace != NO_NAMESPACE;
	return true;
}

static const char *kind_of(const struct device *device)
{
	return *device->kind ? device->kind : "hardware, such as an SR-IOV function";
}

static int open_inside(const struct foreign_link *link, struct netlink *netlink)
{
	_cleanup_(net_link_leave) int home_fd =
		net_link_enter(&(struct net_link){ .netns_fd = link->netns_fd });

	return home_fd < 0 ? home_fd : netlink_open(netlink, NETLINK_ROUTE);
}

static int check_other_devices(const struct foreign_link *link, struct netlink *inside,
                               struct error *err)
{
	struct device other;
	int r = device_find(inside, leads_out, link, &other);

	if (r == 0)
		return error_set(
			err, EPERM,
			"the pod has a further interface, %s (%s), which would lead around "
			"the filter; give a governed pod one network",
			other.name, kind_of(&other));
	return r == -ENODEV ? 0 : error_errno(err, r, "cannot list the pod's interfaces");
}

/* On a bridge the host must route for the pod, since every frame is sent to it. */
static int find_router(struct foreign_link *link, struct netlink *host, const struct device *end,
                       struct error *err)
{
	struct device router = *end;

	if (end->has_xdp)
		return error_set(err, EPERM, "an XDP program on %s runs ahead of the filter",
		                 end->name);
	if (end->master && device_get(host, end->master, NULL, &router) < 0)
		return error_set(err, EIO, "cannot find what %s is a port of", end->name);
	if (end->master && strcmp(router.kind, "bridge") != 0)
		return error_set(err, EOPNOTSUPP,
		                 "%s is a port of %s (%s); only a routed veth or a Linux bridge is "
		                 "supported",
		                 end->name, router.name, router.kind);
	if (end->master && router.ifindex != link->router_ifindex &&
	    !device_has_address(host, router.ifindex))
		return error_set(err, EOPNOTSUPP,
		                 "the node has no address on the bridge %s, so it is not the pod's "
		                 "gateway; set \"isGateway\": true",
		                 router.name);
	link->router_ifindex = router.ifindex;
	memcpy(link->router_mac, router.mac, ETH_ALEN);
	return 0;
}

static int find_host_end(struct foreign_link *link, const struct device *own, struct error *err)
{
	_cleanup_netlink_ struct netlink host = {};
	struct device end = {};
	int number = NO_NAMESPACE, r = netlink_open(&host, NETLINK_ROUTE);

	/* In this order: a namespace gets its number when a device first has to name it. */
	r = r ?: device_get(&host, own->peer, NULL, &end);
	r = r ?: device_namespace_number(&host, link->netns_fd, &number);
	if (r < 0 && r != -ENODEV)
		return error_errno(err, r, "cannot look for the other end of %s", own->name);
	if (r < 0 || strcmp(end.kind, "veth") != 0 || end.peer != own->ifindex ||
	    number == NO_NAMESPACE || end.peer_namespace != number)
		return error_set(err, EOPNOTSUPP,
		                 "the other end of the pod's %s is not in the agent's network "
		                 "namespace",
		                 own->name);
	link->ifindex = end.ifindex;
	memcpy(link->name, end.name, sizeof(link->name));
	return find_router(link, &host, &end, err);
}

static bool is_own_namespace(int fd)
{
	struct stat given, own;

	return fstat(fd, &given) == 0 && stat("/proc/thread-self/ns/net", &own) == 0 &&
	       stat_is_same_file(&given, &own);
}

static int inspect(struct foreign_link *link, const char *interface, struct error *err)
{
	_cleanup_netlink_ struct netlink inside = {};
	struct device own = {};
	int r = open_inside(link, &inside)
	                ?: device_get(&inside, link->inside_ifindex, interface, &own);

	if (r < 0)
		return error_errno(err, r, "cannot find the pod's %s", interface);
	if (strcmp(own.kind, "veth") != 0)
		return error_set(err, EOPNOTSUPP,
		                 "the pod's %s is no veth but %s, so it has no end on the node for "
		                 "the filter",
		                 own.name, kind_of(&own));
	if (!link->inside_ifindex)
		memcpy(link->pod_mac, own.mac, ETH_ALEN);
	link->inside_ifindex = own.ifindex;
	return find_host_end(link, &own, err) ?: check_other_devices(link, &inside, err);
}

int foreign_link_open(struct foreign_link *link, const char *netns, const char *interface,
                      struct error *err)
{
	int r;

	*link = (struct foreign_link){ .netns_fd = open(netns, O_RDONLY | O_CLOEXEC | O_NONBLOCK) };
	if (link->netns_fd < 0)
		return error_errno(err, errno, "cannot open the pod's network namespace %s", netns);
	r = is_own_namespace(link->netns_fd)
	            ? error_set(err, EOPNOTSUPP,
	                        "the pod is on the node's own network, where it cannot be "
	                        "filtered; remove hostNetwork")
	            : inspect(link, interface, err);
	if (r < 0) {
		closep(&link->netns_fd);
		link->ifindex = 0;
	}
	return r;
}

/* The host's end goes first: a query for the other waits until the kernel has deleted both. */
static bool is_deleted(const struct foreign_link *link)
{
	_cleanup_netlink_ struct netlink host = {}, inside = {};
	struct device end;
	int r;

	if (netlink_open(&host, NETLINK_ROUTE) < 0 || open_inside(link, &inside) < 0)
		return false;
	r = device_get(&host, link->ifindex, NULL, &end);
	/* A device that is moved here keeps its index, so another pod's may have ours by now. */
	return (r == -ENODEV || (!r && strcmp(end.name, link->name) != 0)) &&
	       device_get(&inside, link->inside_ifindex, NULL, &end) == -ENODEV;
}

int foreign_link_verify(struct foreign_link *link, struct error *err)
{
	struct foreign_link now = *link;
	struct error problem;
	int r = inspect(&now, "interface", &problem) ?: order_verify(link, &problem);

	if (r == 0 && now.ifindex == link->ifindex) {
		*link = now;
		return 0;
	}
	if (is_deleted(link))
		return error_set(err, ENODEV, "%s has been deleted", link->name);
	if (r == 0 || r == -ENODEV)
		return error_set(err, EPERM, "an end of %s has been moved to another namespace",
		                 link->name);
	return error_set(err, r, "%s", problem.message);
}

void foreign_link_close(struct foreign_link *link)
{
	if (link->ifindex)
		closep(&link->netns_fd);
	link->ifindex = 0;
}
