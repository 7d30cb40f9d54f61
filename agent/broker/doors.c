/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/broker/doors.h"

#include <linux/filter.h>
#include <netinet/tcp.h>

#include "agent/net/socket_address.h"
#include "base/fd.h"
#include "policy-compiler/evaluate.h"

#define BACKLOG 1024

static const Broker__Service services[DOOR_KINDS] = {
	[DOOR_HTTPS] = BROKER__SERVICE__SERVICE_HTTPS,
	[DOOR_SSH_AGENT] = BROKER__SERVICE__SERVICE_SSH_AGENT,
	[DOOR_TOOLS] = BROKER__SERVICE__SERVICE_TOOLS,
};

struct opening {
	struct doors *doors;
	door_fn *take;
	void *context;
};

/* Binding to the link is not enough: what the host sends to its own end counts as the link's. */
static int admit_only_link(int fd, uint32_t ifindex)
{
	struct sock_filter code[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, SKF_AD_OFF + SKF_AD_IFINDEX),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, ifindex, 0, 1),
		BPF_STMT(BPF_RET | BPF_K, UINT32_MAX),
		BPF_STMT(BPF_RET | BPF_K, 0),
	};
	const struct sock_fprog program = { ARRAY_SIZE(code), code };

	if (setsockopt(fd, SOL_SOCKET, SO_BINDTOIFINDEX, &ifindex, sizeof(ifindex)) < 0 ||
	    setsockopt(fd, SOL_SOCKET, SO_ATTACH_FILTER, &program, sizeof(program)) < 0)
		return -1;
	return setsockopt(fd, SOL_SOCKET, SO_LOCK_FILTER, &(int){ 1 }, sizeof(int));
}

/* Returns the socket. */
static int listen_on_link(const struct enforcer *enforcer, uint16_t *port)
{
	union socket_address place =
		socket_address_of(address_of_slot4(enforcer->slot, SANDBOX_END_HOST), 0);
	_cleanup_close_ int fd = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	socklen_t size = sizeof(place);

	if (fd < 0 || admit_only_link(fd, enforcer->ifindex) < 0 ||
	    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){ 1 }, sizeof(int)) < 0 ||
	    bind(fd, &place.any, size) < 0 || getsockname(fd, &place.any, &size) < 0 ||
	    listen(fd, BACKLOG) < 0)
		return -errno;
	*port = ntohs(place.ipv4.sin_port);
	return TAKE_FD(fd);
}

int doors_add(struct doors *doors, const struct address *address, uint16_t port)
{
	struct door *door = doors->enforcer->state->doors, *end = door + DOORS_MAX;
	uint16_t socket_port = 0;
	int fd;

	for (; door < end && door->socket_port; door++)
		if (door->address == address->words[3] && door->port == port)
			return -EEXIST;
	fd = door < end ? listen_on_link(doors->enforcer, &socket_port) : -E2BIG;
	if (fd < 0)
		return fd;
	door->address = address->words[3];
	door->port = port;
	__atomic_store_n(&door->socket_port, socket_port, __ATOMIC_RELEASE);
	doors->places[doors->count] = door;
	return doors->fds[doors->count++] = fd;
}

static void close_last(struct doors *doors)
{
	__atomic_store_n(&doors->places[--doors->count]->socket_port, 0, __ATOMIC_SEQ_CST);
	closep(&doors->fds[doors->count]);
}

static int open_door(const struct opening *opening, enum door_kind kind, uint16_t port)
{
	const struct address address = address_of_door(kind);
	int fd = doors_add(opening->doors, &address, port), r;

	if (fd < 0)
		return fd == -EEXIST ? 0 : fd;
	r = opening->take(opening->context, services[kind], port, fd);
	if (r < 0)
		close_last(opening->doors);
	return r;
}

static int open_for_rule(const struct opening *opening, const struct egress_rule *rule)
{
	int r = 0;

	for (size_t i = 0; policy_rule_is_brokered(rule) && i < rule->port_count; i++)
		for (uint32_t port = rule->ports[i].first; !r && port <= rule->ports[i].last;
		     port++)
			r = open_door(opening, DOOR_HTTPS, port);
	for (enum door_kind kind = DOOR_SSH_AGENT; !r && kind < DOOR_KINDS; kind++)
		if (policy_rule_uses_door(rule, kind))
			r = open_door(opening, kind, DOOR_SERVICE_PORT);
	return r;
}

static int refuse(const struct egress_rule *rule, int code, struct error *err)
{
	const struct policy_place *at = &rule->place;

	if (code == -EOPNOTSUPP)
		return error_set(err, code,
		                 "%s:%u:%u: a pod has no way to a broker; remove 'broker'",
		                 at->file, at->line, at->column);
	if (code == -E2BIG)
		return error_set(err, code,
		                 "%s:%u:%u: this sandbox has had its %d ports to the broker; use "
		                 "one of those, or start another sandbox",
		                 at->file, at->line, at->column, DOORS_MAX);
	return error_errno(err, code, "cannot open the way to the broker for %s", rule->name);
}

int doors_open(struct doors *doors, struct enforcer *enforcer, const struct policy *policy,
               door_fn *take, void *context, struct error *err)
{
	const struct opening opening = { doors, take, context };

	doors->enforcer = enforcer;
	for (size_t i = 0; i < policy->egress_count; i++) {
		const struct egress_rule *rule = &policy->egress[i];
		int r;

		if (!rule->broker)
			continue;
		r = enforcer->state->pod_link.ifindex ? -EOPNOTSUPP : open_for_rule(&opening, rule);
		if (r < 0)
			return refuse(rule, r, err);
	}
	return 0;
}

void doors_close(struct doors *doors)
{
	while (doors->count)
		close_last(doors);
}
