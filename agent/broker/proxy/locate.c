/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/broker/proxy/locate.h"

#include <arpa/nameser.h>

#include "agent/broker/proxy/loop.h"
#include "agent/dns/servers.h"
#include "agent/net/socket_address.h"
#include "base/alloc.h"
#include "base/clock.h"
#include "policy-compiler/range.h"

#define FIRST_TRY_MS 1500
#define TRIES 2
#define TTL_MAX 60
#define RECORDS_MAX 64

struct location {
	struct route *route;
	void (*found)(void *context, const struct addresses *addresses, const char *failure);
	void *context;
	struct loop_timer done;
	unsigned int pending;
	struct addresses by_family[2]; /* IPv4 first */
	int ttl;
	const char *failure;
};

static ares_channel channel;
static struct ares_addr_port_node *hosts_servers;
static char *servers_in_use;
static struct loop_watch sockets[ARES_GETSOCK_MAXNUM];
static struct loop_timer tick;

static void process(ares_socket_t readable, ares_socket_t writable)
{
	struct timeval wait;

	ares_process_fd(channel, readable, writable);
	if (ares_timeout(channel, NULL, &wait))
		loop_timer_start(&tick, wait.tv_sec * 1000 + wait.tv_usec / 1000 + 1);
}

static void tick_due(_unused_ void *context)
{
	process(ARES_SOCKET_BAD, ARES_SOCKET_BAD);
}

static void socket_ready(void *context, uint32_t events)
{
	int fd = ((struct loop_watch *)context)->fd;

	process(events & ~EPOLLOUT ? fd : ARES_SOCKET_BAD,
	        events & EPOLLOUT ? fd : ARES_SOCKET_BAD);
}

static void socket_changed(_unused_ void *context, ares_socket_t fd, int reads, int writes)
{
	struct loop_watch *watch = NULL;

	for (struct loop_watch *one = sockets; one < sockets + ARRAY_SIZE(sockets); one++)
		if (one->events ? one->fd == fd : !watch)
			watch = one;
	if (!watch)
		return;
	*watch = (struct loop_watch){ socket_ready, watch, fd, watch->events };
	loop_want(watch, (reads ? EPOLLIN : 0) | (writes ? EPOLLOUT : 0));
}

int locate_open(void)
{
	struct ares_options options = { .timeout = FIRST_TRY_MS,
		                        .tries = TRIES,
		                        .sock_state_cb = socket_changed };

	tick.due = tick_due;
	if (ares_library_init(ARES_LIB_INIT_ALL) ||
	    ares_init_options(&channel, &options,
	                      ARES_OPT_TIMEOUTMS | ARES_OPT_TRIES | ARES_OPT_SOCK_STATE_CB) ||
	    ares_get_servers_ports(channel, &hosts_servers))
		return -EIO;
	return 0;
}

int locate_use_servers(const char *servers, struct error *err)
{
	struct ares_addr_port_node list[SERVERS_MAX];
	int r;

	if (!strcmp(servers, servers_in_use ?: ""))
		return 0;
	r = *servers ? servers_parse(servers, list, err) : 0;
	if (r < 0)
		return r;
	ares_cancel(channel);
	if (ares_set_servers_ports(channel, *servers ? list : hosts_servers))
		return error_set(err, EIO, "cannot use the resolvers '%s'", servers);
	free(servers_in_use);
	servers_in_use = xstrdup(servers);
	return 0;
}

bool route_may_use(const Broker__Route *route, const struct address *address)
{
	struct egress_rule rule = { .has_cidr = true, .prefix_bits = route->prefix_bits };
	enum address_class class = address_classify(address);

	if (!route->network.len)
		return class == ADDRESS_PUBLIC;
	memcpy(&rule.network, route->network.data, sizeof(rule.network));
	return (class == ADDRESS_PUBLIC || class == ADDRESS_PRIVATE) &&
	       range_contains(&rule, address);
}

/*
 * Connecting a datagram socket sends nothing. IPv4 routes only from an address of the host's, even
 * where any may be bound; IPv6 picks the destination itself as the source if it can.
 */
static bool is_the_hosts(const struct address *address)
{
	union socket_address place = socket_address_of(*address, 0), source = {};
	_cleanup_close_ int fd = socket(place.any.sa_family, SOCK_DGRAM | SOCK_CLOEXEC, 0);
	socklen_t size = sizeof(source);

	if (fd < 0)
		return true;
	if (address_is_ipv4(address) && bind(fd, &place.any, sizeof(place)) < 0)
		return errno != EADDRNOTAVAIL;
	place.ipv6.sin6_port = htons(HTTPS_PORT);
	if (connect(fd, &place.any, sizeof(place)) < 0)
		return false;
	return address_is_ipv4(address) || getsockname(fd, &source.any, &size) < 0 ||
	       !memcmp(&source.ipv6.sin6_addr, address, sizeof(*address));
}

static void consider(struct location *location, struct address address, int ttl)
{
	struct addresses *list = &location->by_family[!address_is_ipv4(&address)];

	if (list->count == ROUTE_ADDRESSES_MAX / 2)
		return;
	if (!route_may_use(location->route->message, &address) || is_the_hosts(&address)) {
		location->failure = "the name leads only to addresses that its rule does not allow";
		return;
	}
	list->items[list->count++] = address;
	location->ttl = MIN(location->ttl, MAX(ttl, 0));
}

static void take_reply(void *context, int status, _unused_ int timeouts, unsigned char *reply,
                       int size)
{
	struct location *location = context;
	struct ares_addrttl ipv4[RECORDS_MAX];
	struct ares_addr6ttl ipv6[RECORDS_MAX];
	int count = RECORDS_MAX;

	if (status)
		location->failure = location->failure ?: ares_strerror(status);
	if (!status && !ares_parse_a_reply(reply, size, NULL, ipv4, &count))
		for (int i = 0; i < count; i++)
			consider(location, address_from_ipv4(ipv4[i].ipaddr.s_addr), ipv4[i].ttl);
	count = RECORDS_MAX;
	if (!status && !ares_parse_aaaa_reply(reply, size, NULL, ipv6, &count))
		for (int i = 0; i < count; i++) {
			struct address address;

			memcpy(&address, &ipv6[i].ip6addr, sizeof(address));
			consider(location, address, ipv6[i].ttl);
		}
	if (!--location->pending)
		loop_timer_start(&location->done, 0);
}

static void conclude(void *context)
{
	_cleanup_free_ struct location *location = context;
	const struct addresses *families = location->by_family;
	struct route *route = location->route;

	/* The families take turns, so that one that is broken costs one attempt. */
	if (families[0].count || families[1].count) {
		route->resolved.count = 0;
		route->resolved_until_ns = loop_now_ns() + location->ttl * NS_PER_SECOND;
	} else if (location->failure) {
		route->resolved.count = 0;
	}
	for (size_t i = 0; i < ROUTE_ADDRESSES_MAX; i++)
		if (i / 2 < families[i % 2].count)
			route->resolved.items[route->resolved.count++] =
				families[i % 2].items[i / 2];
	if (location->found)
		location->found(location->context, &route->resolved,
		                location->failure ?: "the name has no address");
	plan_release(route->plan);
}

struct location *locate(struct route *route,
                        void (*found)(void *context, const struct addresses *addresses,
                                      const char *failure),
                        void *context)
{
	struct location *location = xcalloc(1, sizeof(*location));
	bool ipv6 = plan_hold(route->plan)->message->ipv6;

	*location = (struct location){ .route = route,
		                       .found = found,
		                       .context = context,
		                       .done = { .due = conclude, .context = location },
		                       .ttl = TTL_MAX };
	if (route->resolved.count && loop_now_ns() < route->resolved_until_ns) {
		loop_timer_start(&location->done, 0);
		return location;
	}
	location->pending = 1 + ipv6;
	ares_query(channel, route->message->name, ns_c_in, ns_t_a, take_reply, location);
	if (ipv6)
		ares_query(channel, route->message->name, ns_c_in, ns_t_aaaa, take_reply, location);
	tick_due(NULL);
	return location;
}

void locate_cancel(struct location *location)
{
	location->found = NULL;
}

int location_connect(struct address address, uint16_t port)
{
	union socket_address place = socket_address_of(address, port);
	_cleanup_close_ int fd =
		socket(place.any.sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

	if (fd < 0 || (connect(fd, &place.any, sizeof(place)) < 0 && errno != EINPROGRESS))
		return -errno;
	return TAKE_FD(fd);
}
