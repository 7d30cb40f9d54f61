/* SPDX-License-Identifier: Apache-2.0 */
/*
 * A sandbox's published ports. The supervisor accepts each client, enters a flow for it in the
 * filter's table and connects across the link, so the kernel counts its bytes and the latch cuts
 * it. The supervisor reads none of those bytes: agent/ingress/relay.h copies them.
 */
#pragma once

#include "agent/enforce/flows.h"

struct ingress {
	pid_t relay_pid; /* 0 unless there is a relay */
	int channel_fd;
	int poll_fd; /* readable when ingress_serve() has something to do; negative with no port */
	struct listener *listeners;
	size_t count;
	struct enforcer *enforcer; /* borrowed */
};

#define INGRESS_INIT { .channel_fd = -1, .poll_fd = -1 }

struct ingress_options {
	const struct policy *policy;
	const struct net_link *link;
	struct enforcer *enforcer;
	uid_t user; /* whose sandbox it is */
	uid_t relay_id;
	bool has_tap; /* all goes to a guest, so there is no loopback server to steer to */
};

struct endpoint_text {
	char text[64];
};

/* "127.0.0.1:8080" or "[::1]:8080". */
struct endpoint_text ingress_endpoint(const struct published_port *entry);

/* Does nothing for a policy with no `ingress`. After a failure too, it needs closing. */
int ingress_open(struct ingress *ingress, const struct ingress_options *options, struct error *err);
/* Takes a bounded batch of clients, and reports each. Fails if the relay is gone. */
int ingress_serve(struct ingress *ingress, flow_closed_fn *report, void *context,
                  struct error *err);
/* A connection to that port of the sandbox, starting now. The caller says whose it is, and why. */
struct flow ingress_flow(const struct enforcer *enforcer, uint16_t port);
/* Puts it in the filter's table, and returns the socket to connect from. */
int ingress_enter_flow(const struct ingress *ingress, struct flow *flow);
/* Connects that socket, and gives the relay copies of all three. See relay_hand_over(). */
int ingress_join(const struct ingress *ingress, const struct flow *flow, int client, int server,
                 int line);
/* Clients get what the sandbox has sent if `patience_ms` is enough, and else a reset. */
void ingress_close(struct ingress *ingress, int patience_ms);
