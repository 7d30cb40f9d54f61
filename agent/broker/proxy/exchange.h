/* SPDX-License-Identifier: Apache-2.0 */
/*
 * One request, as an inspector sees it. By then the framing, the host, the path and the token's
 * signature have been checked. The body comes without its transfer coding, and is framed anew.
 */
#pragma once

#include "agent/broker/proxy/headers.h"
#include "agent/token/token.h"
#include "base/buffer.h"
#include "schemas/broker.pb-c.h"

struct exchange {
	const Broker__Route *route; /* it outlives the exchange, even if the plan changes */
	const struct token *token;  /* NULL only on a route that asks for none */
	const char *method;
	const char *path;  /* normalised */
	const char *query; /* without its '?'; "" for none */
	struct headers *request;
	uint16_t port;
	void *inspection; /* the inspector's own */
};

enum step {
	STEP_GO,
	STEP_WAIT, /* nothing moves, and no hook but `end` is called, until exchange_resume() */
	STEP_DONE, /* the hook has called exchange_refuse() or exchange_answer() */
};

/*
 * Any hook but `claims` may be NULL. The body's hook is given what has come, and is called at least
 * once, with `last`. What it leaves in `data` goes on: it may hold bytes back, but the body keeps
 * its length. Nothing goes to the upstream before it has first left bytes there or has had `last`.
 */
struct inspector {
	/* A request that is claimed needs no entry in `requests`, and is never upgraded. */
	bool (*claims)(const struct exchange *exchange);
	enum step (*request)(struct exchange *exchange);
	enum step (*request_body)(struct exchange *exchange, struct buffer *data, bool last);
	void (*end)(struct exchange *exchange); /* however it ends */
};

/* Goes on as if the waiting hook had returned STEP_GO. */
void exchange_resume(struct exchange *exchange);
/* These two are for a hook, or in place of exchange_resume(). `reason` is a word for the log. */
void exchange_refuse(struct exchange *exchange, unsigned int status, const char *reason,
                     const char *format, ...) _printf_(4, 5);
/* Replies in the upstream's place. With a `reason` the request is logged as denied. */
void exchange_answer(struct exchange *exchange, unsigned int status, const char *reason,
                     const char *content_type, const void *body, size_t size);
/* Adds to the request's event. Either may be NULL. */
void exchange_note(struct exchange *exchange, const char *detail, const char *approval_id);

/*
 * An answer in pieces, of unknown length. `headers` may be NULL. It lasts until `last`, or until
 * the inspector's `end`. Writing returns how many bytes still wait for the workload.
 */
void exchange_answer_begin(struct exchange *exchange, unsigned int status, const char *reason,
                           const struct headers *headers);
size_t exchange_answer_write(struct exchange *exchange, const void *data, size_t size, bool last);
/* With the sandbox, the task, the time and the host. */
struct deed exchange_deed(const struct exchange *exchange);
