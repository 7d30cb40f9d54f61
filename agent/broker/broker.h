/* SPDX-License-Identifier: Apache-2.0 */
/*
 * The supervisor's side of a sandbox's broker. supervisor->broker is NULL unless the policy has a
 * rule that needs one, and the supervisor_*() calls then do nothing.
 */
#pragma once

#include "agent/api/channel.h"
#include "agent/broker/doors.h"
#include "agent/broker/plan_draft.h"
#include "agent/broker/program.h"
#include "agent/secret/custody.h"

#define BROKER_WHY_NO_POD                                                                  \
	"its variables and files are the kubelet's, so it gets neither the token nor the " \
	"broker's CA"

struct broker_question {
	uint64_t number;
	const char *approval_id; /* the approval's own */
};

struct broker_link {
	int pidfd;
	int poll_fd; /* for the channel and the secrets */
	struct channel channel;
	struct doors doors;
	struct custody custody;
	struct secret_sources sources;   /* the operator's, as far as this sandbox may use them */
	struct plan_draft *draft;        /* drawn up and not yet sent, or NULL */
	struct guarded token_key;        /* empty with `enclave` */
	Corpoclaw__EnclaveLink *enclave; /* or NULL. With it, the process is a courier */
	Broker__Reply *reply;
	bool awaits_reply;
	char *token_id;
	struct broker_question *questions;
	size_t question_count;
	unsigned int plans_unanswered;
	bool held;
	bool finishing;
};

/* The first rule that needs a broker, or NULL. */
const struct egress_rule *policy_first_brokered_rule(const struct policy *policy);
/* Fails if the policy needs a broker, which `what` cannot have for the reason `why`. */
int policy_refuse_broker(const struct policy *policy, const char *what, const char *why,
                         struct error *err);

/* broker.c: three steps of the launch. The root is built between the last two. */
int supervisor_start_broker(struct supervisor *supervisor, struct error *err);
int supervisor_await_broker(struct supervisor *supervisor, struct error *err);
int supervisor_check_secrets(struct supervisor *supervisor, struct error *err);
/* Tells it to report what is in flight and leave. It serves nothing after that. */
void supervisor_dismiss_broker(struct supervisor *supervisor);
/* Logs its last reports, and wipes the secrets. Fails if it had died by itself. */
int supervisor_close_broker(struct supervisor *supervisor, struct error *err);

/* orders.c. If the broker does not take one, the sandbox ends. `fd` is borrowed, or -1. */
void supervisor_order_broker(struct supervisor *supervisor, const Broker__Order *order, int fd);
/* For good: only the routes with `stays_open` serve from now on. */
void supervisor_narrow_broker(struct supervisor *supervisor);
void supervisor_send_svid(struct supervisor *supervisor, const Broker__Svid *svid);
/* Stops it where it is, or lets it go on. */
void supervisor_hold_broker(struct supervisor *supervisor, bool held);
void supervisor_send_secret(struct supervisor *supervisor, const struct held_secret *secret);

/*
 * replan.c: a change of policy. The first changes nothing, and says why the broker cannot follow.
 * After it has succeeded, one of the other two is due.
 */
int supervisor_draft_plan(struct supervisor *supervisor, const struct policy *policy,
                          struct error *err);
int supervisor_send_plan(struct supervisor *supervisor, struct error *err);
void supervisor_drop_plan(struct supervisor *supervisor);
/* Replaces the operator's secrets that later plans may use. */
void supervisor_learn_sources(struct supervisor *supervisor,
                              Corpoclaw__SecretSource *const *sources, size_t count);

/* reports.c */
int supervisor_broker_fd(const struct supervisor *supervisor);
/* Takes a bounded batch of reports, and sees to the secrets. Fails if the broker has. */
int supervisor_serve_broker(struct supervisor *supervisor, struct error *err);
/*
 * Takes the reports that one read brings. -EAGAIN once the monotonic clock has reached the
 * deadline; -EPIPE if the broker has gone.
 */
int supervisor_hear_broker(struct supervisor *supervisor, uint64_t deadline_ns, struct error *err);
/* Takes reports until every plan is answered. */
int supervisor_await_plans(struct supervisor *supervisor, struct error *err);
