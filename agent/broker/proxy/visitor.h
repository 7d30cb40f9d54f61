/* SPDX-License-Identifier: Apache-2.0 */
/* The workload's connections, and the request that each is serving. Private to the HTTP path. */
#pragma once

#include "agent/broker/proxy/exchange.h"
#include "agent/broker/proxy/monitor.h"
#include "agent/broker/proxy/trip.h"
#include "agent/broker/proxy/websocket.h"

/* In this order, though some are skipped. */
enum stage {
	STAGE_HEAD,    /* waiting for it */
	STAGE_PREVIEW, /* admitted and marked: the body is read, to be shown */
	STAGE_APPROVAL,
	STAGE_INSPECTION,
	STAGE_RELAY,
	STAGE_TUNNEL,
	STAGE_ANSWERING, /* the inspector writes the reply */
	STAGE_OVER,
};

/* The request's body on its way to the upstream. */
struct upload {
	struct buffer data;
	bool loaded; /* `data` has been through the hook, and is to go on */
	bool last;
	bool opened; /* its head has gone */
	bool done;
};

struct visit {
	struct exchange exchange; /* first, so that each leads to the other */
	struct visitor *visitor;
	struct route *route; /* NULL until it is known; its plan is held */
	enum stage stage;
	struct http_message request;
	struct buffer path;
	const struct inspector *inspector;
	bool inspected; /* it has seen the request, and is owed an `end` */
	bool waiting;   /* for it, or for a person */
	bool wants_websocket, wants_continue;
	struct question question;
	struct trip trip; /* its refusal is the request's */
	struct upload up;
	struct buffer reply_piece;
	struct websocket frames_up, frames_down;
	bool reply_chunked;
	int64_t reply_left;
	uint64_t retry_after_ns;
	uint64_t started_ns;
	unsigned int status; /* as the workload got it; 0 until the reply has begun */
	char *denial, *detail, *approval_id;
};

struct visitor {
	struct conduit conduit;
	uint16_t port;
	char *name;   /* that it asked for in its hello */
	bool closing; /* after this reply */
	bool broken;  /* the reply cannot be finished, and must not look as if it were */
	bool pumping;
	struct visit *visit;
	struct token *token; /* the last that it showed, which is not opened again */
	char *token_text;
	struct loop_timer patience, nudge;
	LIST_ENTRY(visitor) link;
};

/* visitor.c */
void visitors_open(void);
/* Takes the connection. */
void visitor_welcome(int fd, uint16_t port);
/* Ends the requests that the plan, a narrowing or a revocation no longer allows. */
void visitors_review(void);
/* Logs what is in flight. */
void visitors_dismiss(void);
/* Has the connection looked at again soon. */
void visitor_nudge(struct visitor *visitor);

/* visit.c */
/* Does what can be done for the connection's request. Whether anything changed. */
bool visit_advance(struct visit *visit);
/* Says 100 Continue, once, to a client that waits for it. */
void visit_invite_body(struct visit *visit);

/* marked.c */
/* Reads as much of the body as a question holds, and then asks. Whether anything changed. */
bool visit_preview(struct visit *visit);

/* tunnel.c */
bool visit_pass_frames(struct visit *visit);

/* admit.c: these return false with a refusal. */
bool visit_admit(struct visit *visit);
/* Under the current plan, and the token as it stands now. */
bool visit_is_still_allowed(struct visit *visit);

/* credential.c */
bool visit_check_credentials(struct visit *visit);
bool visit_may_be_anonymous(const struct visit *visit, const Terms__Terms *terms);

/* answer.c */
/* Of `length`, which may be LENGTH_UNKNOWN. */
void visit_write_head(struct visit *visit, unsigned int status, const char *phrase,
                      const struct headers *headers, int64_t length);
void visit_write_body(struct visit *visit, const void *data, size_t size, bool last);
/* Tells the workload of the refusal that stands, if it is not too late. */
void visit_write_refusal(struct visit *visit);

/* record.c */
/* Logs the request, and frees it. */
void visit_end(struct visit *visit);
void visitor_log_refusal(const struct visitor *visitor, const char *reason, const char *detail);

/* tables.c */
const struct inspector *inspector_for(const struct exchange *exchange);
