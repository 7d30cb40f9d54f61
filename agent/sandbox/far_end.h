/* SPDX-License-Identifier: Apache-2.0 */
/* Words for a flow whose real peer is behind a proxy, a published port or a service. */
#pragma once

#include "agent/sandbox/supervisor.h"

/* Each takes a report with a `via`. Those that append write unescaped text. */
void far_end_describe_rule(const struct supervisor *supervisor, const struct kernel_report *report,
                           struct buffer *out);
void far_end_describe_attempt(const struct supervisor *supervisor,
                              const struct kernel_report *report, struct buffer *out);
void far_end_suggest_rule(const struct supervisor *supervisor, const struct kernel_report *report,
                          struct buffer *out);
/* Corrects the event, which then borrows from the report and from `storage`. */
void far_end_fill_event(const struct supervisor *supervisor, const struct kernel_report *report,
                        Corpoclaw__Connection *connection, struct buffer *storage);
