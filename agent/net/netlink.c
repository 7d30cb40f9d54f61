/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/net/netlink.h"

#include <string.h>

#define REPLY_MAX 32768

int netlink_open(struct netlink *netlink, int bus)
{
	int on = 1;

	netlink->socket = mnl_socket_open2(bus, SOCK_CLOEXEC);
	if (!netlink->socket || mnl_socket_bind(netlink->socket, 0, MNL_SOCKET_AUTOPID) < 0)
		return -errno;
	/* Has the kernel apply the filters in a dump request. */
	if (mnl_socket_setsockopt(netlink->socket, NETLINK_GET_STRICT_CHK, &on, sizeof(on)) < 0)
		return -errno;
	return 0;
}

void netlink_close(struct netlink *netlink)
{
	if (netlink->socket)
		mnl_socket_close(TAKE_PTR(netlink->socket));
}

struct nlmsghdr *netlink_begin(struct netlink *netlink, uint16_t type, uint16_t flags,
                               const void *header, size_t size)
{
	struct nlmsghdr *message;

	memset(netlink->request, 0, sizeof(netlink->request));
	message = mnl_nlmsg_put_header(netlink->request);
	message->nlmsg_type = type;
	message->nlmsg_flags = NLM_F_REQUEST | NLM_F_ACK | flags;
	message->nlmsg_seq = ++netlink->sequence;
	memcpy(mnl_nlmsg_put_extra_header(message, size), header, size);
	return message;
}

/* An acknowledgement and the end of a dump both start with the result. */
static int result_of(const struct nlmsghdr *message)
{
	if (mnl_nlmsg_get_payload_len(message) < sizeof(int))
		return 0;
	return *(const int *)mnl_nlmsg_get_payload(message);
}

int netlink_call(struct netlink *netlink, mnl_cb_t each, void *context)
{
	const struct nlmsghdr *request = (const struct nlmsghdr *)netlink->request;
	_Alignas(struct nlmsghdr) char reply[REPLY_MAX];

	if (mnl_socket_sendto(netlink->socket, request, request->nlmsg_len) < 0)
		return -errno;
	for (;;) {
		int left = (int)TEMP_FAILURE_RETRY(
			mnl_socket_recvfrom(netlink->socket, reply, sizeof(reply)));

		if (left < 0)
			return -errno;
		for (const struct nlmsghdr *message = (const struct nlmsghdr *)reply;
		     mnl_nlmsg_ok(message, left); message = mnl_nlmsg_next(message, &left)) {
			if (message->nlmsg_seq != request->nlmsg_seq)
				continue;
			if (message->nlmsg_type == NLMSG_ERROR || message->nlmsg_type == NLMSG_DONE)
				return result_of(message);
			if (each && each(message, context) == MNL_CB_STOP)
				return 0;
		}
	}
}

const struct nlattr *netlink_find(const struct nlmsghdr *message, size_t header_size, uint16_t type)
{
	const struct nlattr *attribute;

	mnl_attr_for_each(attribute, message, header_size)
		if (mnl_attr_get_type(attribute) == type)
			return attribute;
	return NULL;
}

const struct nlattr *netlink_find_nested(const struct nlattr *nest, uint16_t type)
{
	const struct nlattr *attribute;

	if (!nest)
		return NULL;
	mnl_attr_for_each_nested(attribute, nest)
		if (mnl_attr_get_type(attribute) == type)
			return attribute;
	return NULL;
}
