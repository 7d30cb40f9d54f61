/* SPDX-License-Identifier: Apache-2.0 */
/* Verified connections to upstreams, and those kept for the next request. */
#pragma once

#include <sys/queue.h>

#include "agent/broker/proxy/conduit.h"
#include "agent/broker/proxy/plan.h"

struct origin {
	struct conduit conduit; /* its `out` may be filled at once, and waits for the handshake */
	const char *failure;    /* why there is no connection */
	bool reused;

	struct route *route;
	uint16_t port;
	void (*wake)(void *context); /* NULL while it is idle */
	void *context;
	struct location *location;
	struct addresses addresses;
	size_t tried;
	unsigned int era;
	struct loop_timer timer;
	LIST_ENTRY(origin) link;
};

/* With `relayed` there is no network: a host that is not trusted makes the connections. */
void origins_open(bool relayed);
/* For routes with `svid`, from now on. */
void origins_take_svid(const Broker__Svid *svid);
/* No connection that is open now serves another request. */
void origins_retire(void);

/* `wake` is never called from within this. */
struct origin *origin_get(struct route *route, uint16_t port, bool may_reuse,
                          void (*wake)(void *context), void *context);
/* Sends and receives what it can. Whether anything changed. */
bool origin_move(struct origin *origin);
void origin_rest(struct origin *origin);
/* `clean`: a whole request has gone and a whole reply has come, and the upstream will take more. */
void origin_put(struct origin *origin, bool clean);
