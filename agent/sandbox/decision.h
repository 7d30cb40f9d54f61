/* SPDX-License-Identifier: Apache-2.0 */
/* A verdict of the kernel's in words: the rule that decided, what was attempted, what would allow
 * it. */
#pragma once

#include "agent/sandbox/supervisor.h"

struct decision {
	Corpoclaw__Decision message; /* borrows `rule` */
	struct buffer rule;
};

/* Call it once `rule` is written. */
void decision_set(struct decision *decision, enum action action, const char *reason);
void decision_of_report(const struct supervisor *supervisor, const struct kernel_report *report,
                        struct decision *out);
void decision_default_egress_rule(const struct policy *policy, struct buffer *out);
/* The policy's answer to a lookup. Appends the rule that gives it. */
enum action decision_on_name(const struct policy *policy, const char *name, struct buffer *rule);
void decision_free(struct decision *decision);

/* These borrow from the supervisor or the report. */
const struct egress_rule *report_egress_rule(const struct supervisor *supervisor,
                                             const struct kernel_report *report); /* or NULL */
const char *report_host_name(const struct supervisor *supervisor,
                             const struct kernel_report *report); /* or NULL */
const char *report_path(const struct supervisor *supervisor, const struct kernel_report *report);
const char *report_module_operation(const struct kernel_report *report);
const char *report_protocol(const struct kernel_report *report);
const char *report_reason_words(const struct kernel_report *report);

/* Both append escaped text. There may be no suggestion. */
void report_describe_attempt(const struct supervisor *supervisor,
                             const struct kernel_report *report, struct buffer *out);
/* Appends a line with the `--allow` that would have passed the flow, if there is one. */
void report_suggest_option(const struct supervisor *supervisor, const struct kernel_report *report,
                           struct buffer *out);
void report_suggest_change(const struct supervisor *supervisor, const struct kernel_report *report,
                           struct buffer *out);
