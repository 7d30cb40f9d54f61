/* SPDX-License-Identifier: Apache-2.0 */
/* Ending the flows that the kernel never saw end. */
#pragma once

#include "agent/enforce/enforcer.h"

#define FLOW_SWEEP_SECONDS 30

typedef bool flow_allowed_fn(void *context, const struct flow *flow);
typedef void flow_closed_fn(void *context, const struct kernel_report *report);

/* Makes the report that the kernel would. */
void flow_report(const struct flow *flow, enum kernel_event_type type, uint64_t now,
                 flow_closed_fn *closed, void *context);

/*
 * Removes flows that have gone quiet: UDP, and TCP that never opened or is half closed. An open TCP
 * connection may idle for as long as it likes. With `all`, once the sandbox is cut off, reports
 * every flow that is left.
 */
void flows_sweep(struct enforcer *enforcer, bool all, flow_closed_fn *closed, void *context);
/* Reports each flow as if it ended now, and changes nothing. */
void flows_survey(const struct enforcer *enforcer, flow_closed_fn *each, void *context);
/* Under enforcer_hold(). The sandbox gets a reset when either end of a cut flow next sends. */
unsigned int flows_cut(struct enforcer *enforcer, flow_allowed_fn *allowed, flow_closed_fn *closed,
                       void *context);
/* The bytes sent so far on connections whose end the far side has yet to acknowledge. */
uint64_t flows_still_sending(const struct enforcer *enforcer);
