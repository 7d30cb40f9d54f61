/* SPDX-License-Identifier: Apache-2.0 */
/*
 * The tool gateway ends MCP. A front (HTTP, or lines) makes a call of each message from a client.
 * The call is vetted and checked, and then travels in legs, each one request to the server.
 */
#pragma once

#include <sys/queue.h>

#include "agent/broker/mcp/receipts.h"
#include "agent/broker/proxy/plan.h"

#define GATEWAY_CALLS_MAX 256
#define GATEWAY_WEIGHT_MAX (160U << 20) /* of all the requests that are held; see rpc_weight() */

struct call;

/* What is remembered of one server, for the sandbox's life. */
struct gateway {
	char *name;
	TAILQ_HEAD(, call) calls;
	size_t call_count;
	struct receipts receipts;
	struct tool_window *windows;
	size_t window_count;
	json_t *states;  /* the hashes of the latest `requestState` values that it gave out */
	json_t *changes; /* the changed definitions that are in the log */
	struct pipes *pipes;
	struct gateway *next;
};

/* The name must be that of a route. */
struct gateway *gateway_named(const char *name);
/* NULL once the plan has no tool server there, or has been narrowed. It lasts until the next plan.
 */
struct route *gateway_route(const struct gateway *gateway, uint16_t port);
/* False if the broker holds too much already. Give it back with a negative weight. */
bool gateway_hold(ssize_t weight);
/* 0 if every rate of the tool has room, which is then taken. Else in how many seconds it will. */
uint64_t gateway_take_rate(struct gateway *gateway, const Terms__Tool *tool, uint64_t now_ns);
/* NULL if the token allows that. Without a tool, it is asked only about the host. */
const char *gateway_objection(const struct route *route, const struct token *token,
                              const char *tool, const char *effect);
/* Logs a client that was turned away before its first message. */
void gateway_log_refusal(const char *name, const char *why);

struct delivery {
	const json_t
		*message; /* NULL if the last has none: for a notification, or a cancelled call */
	bool last;
	unsigned int status; /* that HTTP would give it */
	const char *session; /* that the server has opened; or NULL */
	const char *reason;  /* if the gateway has refused */
	const char *detail;
};

/* Text may be NULL, and is copied. */
struct caller {
	/* Never from within call_open(). After the last one the call is gone. */
	void (*deliver)(void *context, const struct delivery *delivery);
	void *context;
	const struct token *token; /* borrowed until the last delivery, or call_abandon() */
	uint16_t port;
	const char *client; /* within which an id means one request */
	const char *session;
	const char *version;
	const char *thread;
	const char *traceparent;
	const char *key;
	const char *mirrored_method, *mirrored_name;
	bool unchecked; /* the proxy has not held it to the rule's `rate` and `approve` */
};

struct call *call_open(struct gateway *gateway, const struct caller *caller, const char *text,
                       size_t size);
/* What the client sent; NULL if that was no JSON. */
const json_t *call_message(const struct call *call);
/* The caller has gone, and gets no more deliveries. */
void call_abandon(struct call *call);
/* Tells the server that the session is over. */
void gateway_end_session(struct gateway *gateway, const struct caller *caller);

/* For the proxy. Descriptors are taken, and do not block. */
extern const struct inspector tools_inspector;
void tools_accept(int fd, uint16_t port);
void tools_attach(const char *name, int input, int output, int errors);
/* Ends the calls that a new plan, a narrowing or a revocation no longer allows. */
void gateways_review(void);
/* Ends and logs them all. */
void gateways_finish(void);
