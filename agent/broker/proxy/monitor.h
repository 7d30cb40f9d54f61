/* SPDX-License-Identifier: Apache-2.0 */
/* The broker's line to its supervisor. */
#pragma once

#include "schemas/broker.pb-c.h"

/* `obey` is given each order but the answers, and frees it. The broker ends when the line does. */
void monitor_open(int fd, void (*obey)(Broker__Order *order));
/* Descriptor number `index` of the order that is being obeyed, or -1. */
int monitor_take_fd(size_t index);
/* Sends what is queued, and ends the process. */
_Noreturn void monitor_leave(void);

/* None is ever dropped: while the supervisor is far behind, the whole broker waits here. */
void monitor_report(const Broker__Report *report);
/* Takes the descriptor, and sends it with the report at once. */
void monitor_report_with(const Broker__Report *report, int fd);

/* It starts zeroed, and lives in its asker. */
struct question {
	/* Called with FATE_PENDING once the id is known, and then once more. */
	void (*answered)(void *context, Broker__Fate fate, const char *approval_id);
	void *context;
	uint64_t number; /* 0 while it is not open */
};

void monitor_ask(struct question *question, const char *kind, const char *subject,
                 const char *detail);
/* Does nothing to a question that is not open. */
void monitor_withdraw(struct question *question);
