/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/broker/courier/upstream.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include "agent/broker/proxy/locate.h"
#include "agent/broker/proxy/loop.h"
#include "agent/broker/trunk/strands.h"
#include "base/alloc.h"
#include "base/message.h"

#define LAST_ATTEMPT_MS 20000

struct dialling {
	struct strand *strand;
	struct route *route;
	uint16_t port;
	struct addresses addresses;
	size_t tried;
	struct loop_watch watch;
	struct loop_timer timer;
};

static struct plan *current;
static void (*fails)(const Broker__Dial *dial);

void upstreams_open(void (*failed)(const Broker__Dial *dial))
{
	fails = failed;
}

int upstreams_follow(Broker__Order *order, struct error *err)
{
	plan_release(current);
	current = plan_hold(xcalloc(1, sizeof(*current)));
	current->order = order;
	current->message = order->plan;
	current->routes = xcalloc(order->plan->n_routes + 1, sizeof(*current->routes));
	for (size_t i = 0; i < order->plan->n_routes; i++)
		current->routes[i] =
			(struct route){ .message = order->plan->routes[i], .plan = current };
	return locate_use_servers(order->plan->dns, err);
}

static void give_up(struct strand *strand, char *name, const char *failure)
{
	Broker__Dial dial = BROKER__DIAL__INIT;

	dial.name = name;
	dial.failure = (char *)failure;
	fails(&dial);
	strand_attach(strand, -1);
}

static void conclude(struct dialling *dialling, const char *failure)
{
	loop_timer_stop(&dialling->timer);
	loop_want(&dialling->watch, 0);
	if (failure)
		give_up(dialling->strand, dialling->route->message->name, failure);
	else
		strand_attach(dialling->strand, dialling->watch.fd);
	plan_release(dialling->route->plan);
	free(dialling);
}

/* `failure` is that of the attempt before. */
static void try_next(struct dialling *dialling, const char *failure)
{
	loop_want(&dialling->watch, 0);
	closep(&dialling->watch.fd);
	while (dialling->tried < dialling->addresses.count) {
		int fd = location_connect(dialling->addresses.items[dialling->tried++],
		                          dialling->port);

		if (fd < 0) {
			failure = strerrordesc_np(-fd);
			continue;
		}
		setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){ 1 }, sizeof(int));
		/* So that little is left to leave when the courier is stopped. */
		setsockopt(fd, IPPROTO_TCP, TCP_NOTSENT_LOWAT, &(int){ 64 << 10 }, sizeof(int));
		dialling->watch.fd = fd;
		loop_want(&dialling->watch, EPOLLOUT);
		loop_timer_start(&dialling->timer, dialling->tried < dialling->addresses.count
		                                           ? ATTEMPT_MS
		                                           : LAST_ATTEMPT_MS);
		return;
	}
	conclude(dialling, failure);
}

static void answered(void *context, _unused_ uint32_t events)
{
	struct dialling *dialling = context;
	int cause = 0;

	getsockopt(dialling->watch.fd, SOL_SOCKET, SO_ERROR, &cause, &(socklen_t){ sizeof(cause) });
	if (cause)
		try_next(dialling, strerrordesc_np(cause));
	else
		conclude(dialling, NULL);
}

static void timed_out(void *dialling)
{
	try_next(dialling, "connecting took too long");
}

static void located(void *context, const struct addresses *addresses, const char *failure)
{
	struct dialling *dialling = context;

	dialling->addresses = *addresses;
	try_next(dialling, failure);
}

void upstream_dial(const Enclave__Frame *opening)
{
	const Broker__Dial *dial = opening->dial;
	struct route *route = dial->port && dial->port <= UINT16_MAX
	                              ? plan_find_in(current, dial->name, dial->port)
	                              : NULL;
	struct strand *strand = strand_accept(opening);
	struct dialling *dialling;

	if (!strand)
		return;
	if (!route || !route_is_open(route)) {
		give_up(strand, dial->name, "the policy does not allow it");
		return;
	}
	dialling = xcalloc(1, sizeof(*dialling));
	*dialling =
		(struct dialling){ .strand = strand,
		                   .route = route,
		                   .port = dial->port,
		                   .watch = { .ready = answered, .context = dialling, .fd = -1 },
		                   .timer = { .due = timed_out, .context = dialling } };
	plan_hold(route->plan);
	locate(route, located, dialling);
}
