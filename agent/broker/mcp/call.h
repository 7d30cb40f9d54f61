/* SPDX-License-Identifier: Apache-2.0 */
/* A call, as the gateway's own files see it. What ends a call is the last thing that uses it. */
#pragma once

#include "agent/broker/mcp/gateway.h"
#include "agent/broker/mcp/vet.h"
#include "agent/broker/proxy/loop.h"
#include "agent/broker/proxy/monitor.h"

enum stage {
	STAGE_NEW,
	STAGE_QUEUED,  /* behind another call with its idempotency key */
	STAGE_LISTING, /* the server is asked for the tool's definition */
	STAGE_ASKING,
	STAGE_SENT,
};

struct leg {
	json_int_t id; /* the gateway's own, in place of the client's; 0 unless it is a request */
	bool open;
	struct http_leg *http;
	json_t *response;
	char *failure;
	const char *denial; /* the log's word, if that failure is a refusal of the broker's */
	unsigned int status;
	char *session;
	bool unsent; /* it failed, and the server has surely not got it */
};

struct call {
	struct gateway *gateway;
	TAILQ_ENTRY(call) link;
	struct caller caller; /* `deliver` and `token` are NULL once it has gone */
	enum stage stage;
	struct loop_timer timer;
	void (*then)(struct call *call);
	void (*labelled)(struct call *call);

	json_t *message; /* as it came */
	char *fault;     /* why it could not be read */
	size_t weight;
	json_t *request; /* as it is checked and goes on */
	json_t *asked;   /* the ids of the server's requests that the client has yet to answer */
	struct leg leg;

	/* Of a tool's call. */
	const char *tool;
	Terms__Tool *terms; /* a copy; NULL if the policy has none */
	unsigned int pages;
	struct receipt *receipt;
	bool paid, approved, redacted;
	struct question question;

	/* For the log. */
	uint64_t started_ns;
	char id[33];
	char token_id[TOKEN_ID_LENGTH + 1];
	char *approval_id;
	char *rule;
	bool is_stdio;
};

/* How a call has ended. */
struct verdict {
	const char *outcome;
	const char *reason; /* NULL unless it was refused */
	const char *detail;
	int code;
};

/* call.c */
static inline json_t *call_id(const struct call *call)
{
	json_t *id = json_object_get(call->message, "id");

	return rpc_is_id(id) ? id : NULL;
}

static inline bool call_is_stateless(const struct call *call)
{
	return rpc_meta(call->message, META_VERSION);
}

/* Whether the rule's own `approve` covers it, and the proxy has not asked. */
static inline bool call_is_marked(const struct call *call, const struct route *route)
{
	return call->caller.unchecked && route_marks(route, "POST", route->terms->mcp->path);
}

/* Goes on with that from the loop, in place of whatever was to come next. */
void call_later(struct call *call, uint64_t after_ms, void (*then)(struct call *call));
/* The same, and until then it is out of everything. */
void call_halt(struct call *call, void (*then)(struct call *call));
/* As it is now. Without one, this ends the call and gives NULL. */
struct route *call_route(struct call *call);
/* These end the call. The first takes the response, which may be NULL. */
void call_end(struct call *call, json_t *response, struct verdict verdict);
/* With a `code` as an error of JSON-RPC's; with 0, a tool's call gets a result that a model reads.
 */
void call_refuse(struct call *call, int code, const char *reason, const char *format, ...)
	_printf_(4, 5);
void call_send(struct call *call, const json_t *input_schema);
void call_tell(struct call *call, const json_t *message);

/* call_begin.c */
void call_begin(struct call *call);
/* call_labels.c: `then` is called once the sandbox has the server's labels, if it has any. */
void call_bring_labels(struct call *call, void (*then)(struct call *call));
/* call_tool.c */
void call_check_tool(struct call *call);
/* call_once.c: false if the call has ended, or waits. */
bool call_claim_key(struct call *call);
/* Frees the key unless the call may have run. `response` is kept for repeats. */
void call_settle_key(struct call *call, const json_t *response, bool may_have_run);

/* call_reply.c */
void call_take_response(struct call *call);
/* A request or a notification of the server's. `call` is NULL if it belongs to none. */
void call_hear(struct gateway *gateway, struct call *call, json_t *message);

/* call_log.c */
void call_log(const struct call *call, const struct verdict *verdict);
void gateway_log_change(struct gateway *gateway, const struct call *call, const Terms__Tool *tool,
                        const char *hash);

/* leg.c: `then` is called once call->leg has a response or a failure, or a notice is delivered. */
void leg_start(struct call *call, const json_t *message, const json_t *input_schema,
               void (*then)(struct call *call));
/* Takes the response. Both may be NULL. */
void leg_end(struct call *call, json_t *response, const char *failure);
/* Also tells the server, if that is still at work. */
void leg_stop(struct call *call);
/* Sends a message to which nothing comes back, and takes it. */
void leg_tell(struct gateway *gateway, const struct call *call, json_t *message);

/* leg_http.c */
void http_leg_start(struct call *call, struct route *route, const json_t *message,
                    const json_t *input_schema);
void http_leg_tell(struct route *route, const struct caller *caller, const json_t *message);
void http_leg_leave(struct call *call);

/* leg_pipes.c */
void pipes_start(struct call *call, struct route *route, const json_t *message);
void pipes_tell(struct pipes *pipes, const json_t *message);
