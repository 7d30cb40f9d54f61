/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/net/device.h"

#include <linux/net_namespace.h>
#include <linux/rtnetlink.h>
#include <string.h>
#include <sys/param.h>

struct search {
	bool (*wanted)(const struct device *, const void *);
	const void *context;
	struct device *found;
};

static void read_attribute(const struct nlattr *attribute, struct device *device)
{
	const struct nlattr *inner;

	switch (mnl_attr_get_type(attribute)) {
	case IFLA_IFNAME:
		snprintf(device->name, sizeof(device->name), "%s", mnl_attr_get_str(attribute));
		break;
	case IFLA_ADDRESS:
		memcpy(device->mac, mnl_attr_get_payload(attribute),
		       MIN(ETH_ALEN, mnl_attr_get_payload_len(attribute)));
		break;
	case IFLA_MASTER:
		device->master = (int)mnl_attr_get_u32(attribute);
		break;
	case IFLA_LINK:
		device->peer = (int)mnl_attr_get_u32(attribute);
		break;
	case IFLA_LINK_NETNSID:
		device->peer_namespace = (int)mnl_attr_get_u32(attribute);
		break;
	case IFLA_LINKINFO:
		inner = netlink_find_nested(attribute, IFLA_INFO_KIND);
		snprintf(device->kind, sizeof(device->kind), "%s",
		         inner ? mnl_attr_get_str(inner) : "");
		break;
	case IFLA_XDP:
		inner = netlink_find_nested(attribute, IFLA_XDP_ATTACHED);
		device->has_xdp = inner && mnl_attr_get_u8(inner) != XDP_ATTACHED_NONE;
		break;
	default:
		break;
	}
}

static int take_device(const struct nlmsghdr *message, void *context)
{
	const struct ifinfomsg *header = mnl_nlmsg_get_payload(message);
	struct device device = { .ifindex = header->ifi_index,
		                 .loopback = header->ifi_flags & IFF_LOOPBACK,
		                 .running = header->ifi_flags & IFF_RUNNING,
		                 .peer = header->ifi_index,
		                 .peer_namespace = NO_NAMESPACE };
	const struct search *search = context;
	const struct nlattr *attribute;

	mnl_attr_for_each(attribute, message, sizeof(*header))
		read_attribute(attribute, &device);
	if (!search->found->ifindex &&
	    (!search->wanted || search->wanted(&device, search->context)))
		*search->found = device;
	return MNL_CB_OK;
}

static int search_devices(struct netlink *netlink, struct search search)
{
	*search.found = (struct device){};
	return netlink_call(netlink, take_device, &search) ?: search.found->ifindex ? 0 : -ENODEV;
}

int device_get(struct netlink *netlink, int ifindex, const char *name, struct device *out)
{
	const struct ifinfomsg header = { .ifi_index = ifindex };
	struct nlmsghdr *message = netlink_begin(netlink, RTM_GETLINK, 0, &header, sizeof(header));

	if (!ifindex && (!*name || strlen(name) >= IFNAMSIZ))
		return -ENODEV;
	if (!ifindex)
		mnl_attr_put_strz(message, IFLA_IFNAME, name);
	return search_devices(netlink, (struct search){ .found = out });
}

int device_find(struct netlink *netlink, bool (*wanted)(const struct device *, const void *),
                const void *context, struct device *out)
{
	const struct ifinfomsg header = {};

	netlink_begin(netlink, RTM_GETLINK, NLM_F_DUMP, &header, sizeof(header));
	return search_devices(netlink, (struct search){ wanted, context, out });
}

static int take_number(const struct nlmsghdr *message, void *number)
{
	const struct nlattr *attribute =
		netlink_find(message, sizeof(struct rtgenmsg), NETNSA_NSID);

	if (attribute)
		*(int *)number = (int)mnl_attr_get_u32(attribute);
	return MNL_CB_OK;
}

int device_namespace_number(struct netlink *netlink, int netns_fd, int *out)
{
	const struct rtgenmsg header = {};

	*out = NO_NAMESPACE;
	mnl_attr_put_u32(netlink_begin(netlink, RTM_GETNSID, 0, &header, sizeof(header)), NETNSA_FD,
	                 netns_fd);
	return netlink_call(netlink, take_number, out);
}

static int note_address(const struct nlmsghdr *message, void *found)
{
	const struct ifaddrmsg *header = mnl_nlmsg_get_payload(message);

	if (header->ifa_family == AF_INET || header->ifa_scope != RT_SCOPE_LINK)
		*(bool *)found = true;
	return MNL_CB_OK;
}

bool device_has_address(struct netlink *netlink, int ifindex)
{
	const struct ifaddrmsg header = { .ifa_index = ifindex };
	bool found = false;

	netlink_begin(netlink, RTM_GETADDR, NLM_F_DUMP, &header, sizeof(header));
	return netlink_call(netlink, note_address, &found) == 0 && found;
}
