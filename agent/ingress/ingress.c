/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/ingress/ingress.h"

#include <bpf/bpf.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <string.h>
#include <sys/epoll.h>

#include "agent/confine/confine.h"
#include "agent/enforce/pins.h"
#include "agent/enforce/programs.h"
#include "agent/ingress/relay.h"
#include "agent/net/socket_address.h"
#include "base/alloc.h"
#include "base/clock.h"
#include "schemas/address_text.h"

#define BACKLOG 256
#define CLIENTS_AT_ONCE 16

struct listener {
	int fd;
	uint16_t port; /* in the sandbox */
};

struct endpoint_text ingress_endpoint(const struct published_port *entry)
{
	struct endpoint_text out;

	snprintf(out.text, sizeof(out.text), address_is_ipv4(&entry->address) ? "%s:%u" : "[%s]:%u",
	         address_format(&entry->address).text, entry->host_port);
	return out;
}

/* Returns the socket. */
static int listen_at(const struct published_port *entry)
{
	union socket_address place = socket_address_of(entry->address, entry->host_port);
	_cleanup_close_ int fd =
		socket(place.any.sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

	if (fd < 0 || socket_switch_on(fd, SOL_SOCKET, SO_REUSEADDR) < 0 ||
	    socket_switch_on(fd, IPPROTO_TCP, TCP_NODELAY) < 0 ||
	    (place.any.sa_family == AF_INET6 &&
	     socket_switch_on(fd, IPPROTO_IPV6, IPV6_V6ONLY) < 0) ||
	    bind(fd, &place.any, sizeof(place)) < 0 || listen(fd, BACKLOG) < 0)
		return -errno;
	return TAKE_FD(fd);
}

static int refuse(const struct published_port *entry, int code, struct error *err)
{
	const char *why = strerror(-code);

	if (code == -EADDRINUSE)
		why = "that port is in use; set another 'host_port'";
	else if (code == -EACCES)
		why = "only root may publish on a port below 1024; set another 'host_port'";
	else if (code == -EADDRNOTAVAIL)
		why = "the host has no such address";
	return error_set(err, code, "%s:%u: cannot publish port %u at %s: %s", entry->place.file,
	                 entry->place.line, entry->port, ingress_endpoint(entry).text, why);
}

/* The relay's channel is watched as the listener after the last. */
static int watch(const struct ingress *ingress, int fd)
{
	struct epoll_event event = { .events = EPOLLIN, .data.u64 = ingress->count };

	return epoll_ctl(ingress->poll_fd, EPOLL_CTL_ADD, fd, &event) < 0 ? -errno : 0;
}

static int add_listener(struct ingress *ingress, const struct published_port *entry, uid_t user,
                        struct error *err)
{
	_cleanup_close_ int fd =
		user && entry->host_port < IPPORT_RESERVED ? -EACCES : listen_at(entry);
	int r = fd < 0 ? fd : watch(ingress, fd);

	if (r < 0)
		return refuse(entry, r, err);
	*ARRAY_PUSH(ingress->listeners, ingress->count) =
		(struct listener){ TAKE_FD(fd), entry->port };
	return 0;
}

static int start_relay(struct ingress *ingress, uid_t id)
{
	pid_t parent = getpid(), pid = confine_fork(&ingress->channel_fd);

	if (pid < 0)
		return pid;
	if (pid == 0)
		_exit(-ingress_relay_run(ingress->channel_fd, id, parent));
	ingress->relay_pid = pid;
	return watch(ingress, ingress->channel_fd);
}

int ingress_open(struct ingress *ingress, const struct ingress_options *options, struct error *err)
{
	const struct policy *policy = options->policy;
	_cleanup_close_ int steering = -1;
	int r = 0;

	if (!policy->published_count && !policy->services.count)
		return 0;
	ingress->enforcer = options->enforcer;
	ingress->poll_fd = epoll_create1(EPOLL_CLOEXEC);
	if (ingress->poll_fd < 0)
		return error_errno(err, errno, "cannot publish ports");
	for (size_t i = 0; !r && i < policy->published_count; i++)
		r = add_listener(ingress, &policy->published[i], options->user, err);
	if (r < 0)
		return r;

	if (!options->has_tap) {
		steering = pin_open(options->enforcer->pins, PIN_TO_LOOPBACK);
		r = steering < 0 ? steering
		                 : net_link_attach_inside(options->link, NET_LINK_INSIDE, steering);
	}
	r = r ?: start_relay(ingress, options->relay_id);
	return r < 0 ? error_errno(err, r, "cannot start the relay for published ports") : 0;
}

/* Returns a socket at the host's end of the link, and sets the port that it has there. */
static int bind_to_link(const struct enforcer *enforcer, struct flow_key *key)
{
	union socket_address place = socket_address_of(key->remote, 0);
	_cleanup_close_ int fd = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	socklen_t size = sizeof(place);

	if (fd < 0 || socket_switch_on(fd, IPPROTO_TCP, TCP_NODELAY) < 0 ||
	    setsockopt(fd, SOL_SOCKET, SO_BINDTOIFINDEX, &enforcer->ifindex, sizeof(int)) < 0 ||
	    bind(fd, &place.any, size) < 0 || getsockname(fd, &place.any, &size) < 0)
		return -errno;
	key->remote_port = ntohs(place.ipv4.sin_port);
	return TAKE_FD(fd);
}

struct flow ingress_flow(const struct enforcer *enforcer, uint16_t port)
{
	uint64_t now = clock_ns(CLOCK_MONOTONIC);

	return (struct flow){
		.key = { .remote = address_of_slot4(enforcer->state->slot, SANDBOX_END_HOST),
		         .local_port = port,
		         .protocol = IPPROTO_TCP },
		.phase = FLOW_OPEN,
		.opened_ns = now,
		.active_ns = now,
	};
}

int ingress_enter_flow(const struct ingress *ingress, struct flow *flow)
{
	const struct enforcer *enforcer = ingress->enforcer;
	_cleanup_close_ int server = bind_to_link(enforcer, &flow->key);
	int r = server < 0
	                ? server
	                : bpf_map_update_elem(enforcer->own[OWN_FLOWS], &flow->key, flow, BPF_ANY);

	return r < 0 ? r : TAKE_FD(server);
}

int ingress_join(const struct ingress *ingress, const struct flow *flow, int client, int server,
                 int line)
{
	union socket_address inside = socket_address_of(
		address_of_slot4(ingress->enforcer->state->slot, SANDBOX_END_INSIDE),
		flow->key.local_port);

	if (connect(server, &inside.any, sizeof(inside)) < 0 && errno != EINPROGRESS)
		return -errno;
	return relay_hand_over(ingress->channel_fd, client, server, line);
}

static int connect_client(struct ingress *ingress, int client, struct flow *flow)
{
	_cleanup_close_ int server = ingress_enter_flow(ingress, flow);

	if (server < 0)
		return server;
	/* Whatever goes wrong from here on, the flow's end is reported like any other. */
	ingress_join(ingress, flow, client, server, -1);
	return 0;
}

static void take_client(struct ingress *ingress, size_t index, flow_closed_fn *report,
                        void *context)
{
	union socket_address peer = {};
	_cleanup_close_ int client =
		accept4(ingress->listeners[index].fd, &peer.any, &(socklen_t){ sizeof(peer) },
	                SOCK_NONBLOCK | SOCK_CLOEXEC);
	struct flow flow = ingress_flow(ingress->enforcer, ingress->listeners[index].port);

	if (client < 0)
		return;
	flow.rule = index;
	flow.reason = REASON_PUBLISHED;
	flow.via = VIA_RELAY;
	flow.far.port = ntohs(peer.ipv4.sin_port);
	inet_ntop(peer.any.sa_family,
	          peer.any.sa_family == AF_INET ? (void *)&peer.ipv4.sin_addr
	                                        : &peer.ipv6.sin6_addr,
	          flow.far.name.name, NAME_SIZE);
	if (connect_client(ingress, client, &flow) < 0) {
		flow.action = ACTION_DENY;
		flow.reason = REASON_FLOW_LIMIT;
	}
	flow_report(&flow, flow.action == ACTION_ALLOW ? EVENT_FLOW_OPENED : EVENT_FLOW_REFUSED,
	            flow.opened_ns, report, context);
}

int ingress_serve(struct ingress *ingress, flow_closed_fn *report, void *context, struct error *err)
{
	struct epoll_event event;

	for (int i = 0; i < CLIENTS_AT_ONCE && epoll_wait(ingress->poll_fd, &event, 1, 0) == 1;
	     i++) {
		if (event.data.u64 == ingress->count)
			return error_set(err, EPIPE, "the relay for published ports has failed");
		take_client(ingress, event.data.u64, report, context);
	}
	return 0;
}

void ingress_close(struct ingress *ingress, int patience_ms)
{
	closep(&ingress->poll_fd);
	while (ingress->count)
		closep(&ingress->listeners[--ingress->count].fd);
	free(TAKE_PTR(ingress->listeners));

	if (ingress->relay_pid && patience_ms && shutdown(ingress->channel_fd, SHUT_WR) == 0)
		poll(&(struct pollfd){ .fd = ingress->channel_fd, .events = POLLIN }, 1,
		     patience_ms);
	confine_end_child(&ingress->relay_pid);
	closep(&ingress->channel_fd);
}
