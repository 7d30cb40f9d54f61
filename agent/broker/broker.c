/* SPDX-License-Identifier: Apache-2.0 */
/* The broker's life: it starts before the command, and ends with the sandbox. */
#include "agent/broker/broker.h"

#include <sys/epoll.h>
#include <sys/socket.h>

#include "agent/broker/envelope.h"
#include "agent/broker/report_check.h"
#include "agent/broker/ssh_setup.h"
#include "agent/enclave/link.h"
#include "agent/sandbox/credentials.h"
#include "agent/sandbox/supervisor.h"
#include "agent/secret/exposure.h"
#include "agent/token/root.h"
#include "base/alloc.h"
#include "base/clock.h"
#include "base/pidfd.h"

#define ORDERS_BUFFER (8 << 20)
#define FINISH_PATIENCE_MS 5000

static int equip(struct broker_link *broker)
{
	struct epoll_event input = { .events = EPOLLIN };

	broker->custody.poll_fd = broker->poll_fd = epoll_create1(EPOLL_CLOEXEC);
	setsockopt(broker->channel.fd, SOL_SOCKET, SO_SNDBUFFORCE, &(int){ ORDERS_BUFFER },
	           sizeof(int));
	if (broker->poll_fd < 0 ||
	    epoll_ctl(broker->poll_fd, EPOLL_CTL_ADD, broker->channel.fd, &input) < 0)
		return error_negative(errno);
	return custody_open(&broker->custody);
}

static int spawn_here_or_there(struct supervisor *supervisor, const struct policy *policy,
                               struct error *err)
{
	struct broker_link *broker = supervisor->broker;
	const Corpoclaw__EnclaveLink *link = enclave_link_for(&broker->sources, policy);

	if (link) {
		broker->enclave = message_copy(&link->base);
	} else {
		broker->token_key = guarded_alloc(TOKEN_KEY_SIZE);
		arc4random_buf(broker->token_key.data, TOKEN_KEY_SIZE);
	}
	return broker_spawn(supervisor->slot.plan->lib_dir, link ? COURIER_PROGRAM : BROKER_PROGRAM,
	                    link ? link->address : NULL, &broker->channel, err);
}

int supervisor_start_broker(struct supervisor *supervisor, struct error *err)
{
	const Corpoclaw__Assign *assign = supervisor->assignment->assign;
	const struct policy *whole = policy_whole(supervisor->policy);
	int r;

	if (!policy_first_brokered_rule(whole))
		return 0;
	if (supervisor_is_warm_up(supervisor))
		return policy_refuse_broker(whole, "a template's warm-up",
		                            "every clone would get what the credential fetched",
		                            err);
	supervisor->broker = xcalloc(1, sizeof(*supervisor->broker));
	*supervisor->broker = (struct broker_link){
		.pidfd = -1,
		.poll_fd = -1,
		.channel = { .fd = -1,
		             .receive_max = BROKER_REPORT_MAX,
		             .wipes_sent = true,
		             .reads_ahead = true },
		.custody = { supervisor, supervisor_send_secret, .timer_fd = -1 },
	};
	supervisor_learn_sources(supervisor, assign->secrets, assign->n_secrets);
	r = spawn_here_or_there(supervisor, whole, err);
	if (r < 0)
		return r;
	supervisor->broker->pidfd = r;
	r = equip(supervisor->broker);
	if (r < 0)
		return error_errno(err, r, "cannot set up the broker");
	/* Its authority is for the names of its first plan. phases_begin() gives it the next. */
	return supervisor_draft_plan(supervisor, whole, err)
	               ?: supervisor_send_plan(supervisor, err);
}

static int hand_out_token(struct supervisor *supervisor, struct error *err)
{
	struct broker_link *broker = supervisor->broker;
	const struct policy *whole = policy_whole(supervisor->policy);
	_cleanup_free_ char *text = NULL;
	_cleanup_(token_freep) struct token *token = NULL;
	int r = token_issue_root(supervisor, &text, err)
	                ?: token_open(text, strlen(text), NULL, &token, err);

	if (r < 0)
		return error_wrap(err, r, "the sandbox's token");
	broker->token_id = xstrdup(token_id(token));
	token_log_issue(supervisor, token);
	supervisor_add_variable(supervisor, TOKEN_VARIABLE, text);
	for (size_t i = 0; i < whole->egress_count; i++) {
		const Terms__Terms *terms = whole->egress[i].broker;

		if (terms && terms->credential)
			supervisor_add_variable(supervisor, terms->credential->env, text);
	}
	return 0;
}

int supervisor_await_broker(struct supervisor *supervisor, struct error *err)
{
	int r;

	if (!supervisor->broker)
		return 0;
	supervisor_add_mechanism(supervisor, "egress.broker", "tc+broker", NULL);
	r = supervisor_add_inside_program(supervisor, err)
	            ?: supervisor_set_up_ssh(supervisor, err);
	r = r ?: supervisor_await_plans(supervisor, err);
	if (!r && supervisor->broker->enclave)
		r = enclave_attest(supervisor, err);
	return r ?: hand_out_token(supervisor, err);
}

int supervisor_check_secrets(struct supervisor *supervisor, struct error *err)
{
	for (size_t i = 0; supervisor->broker && i < supervisor->broker->custody.count; i++) {
		const struct held_secret *secret = supervisor->broker->custody.items[i];

		if (secret->form != SECRET_ROOTS &&
		    secret_check_exposure(supervisor, secret->source->file, &secret->value, err) <
		            0)
			return error_wrap(err, EPERM, "the secret %s", secret->label);
	}
	return 0;
}

void supervisor_dismiss_broker(struct supervisor *supervisor)
{
	struct broker_link *broker = supervisor->broker;

	if (!broker || broker->finishing)
		return;
	supervisor_order_broker(supervisor, BROKER_ORDER(FINISH, .finish = true), -1);
	broker->finishing = true;
	/* Woken, it might send on what it was stopped to keep in. */
	if (broker->held || !supervisor->started)
		pidfd_send_signal(broker->pidfd, SIGKILL, NULL, 0);
}

/* Whether it left as it was told to, which means that all its requests are in the log. */
static int drain(struct supervisor *supervisor, struct error *err)
{
	uint64_t deadline = clock_ns(CLOCK_MONOTONIC) + FINISH_PATIENCE_MS * NS_PER_MS;
	siginfo_t ending = {};
	int r = 0;

	while (!r)
		r = supervisor_hear_broker(supervisor, deadline, err);
	if (r == -EAGAIN)
		return error_set(err, ETIMEDOUT, "the sandbox's broker did not finish in %d s",
		                 FINISH_PATIENCE_MS / 1000);
	if (r != -EPIPE)
		return r;
	/* If it is on its way out, this leaves its status alone. */
	pidfd_send_signal(supervisor->broker->pidfd, SIGKILL, NULL, 0);
	TEMP_FAILURE_RETRY(waitid(P_PIDFD, supervisor->broker->pidfd, &ending, WEXITED));
	if (!ending.si_status)
		return 0;
	return error_set(err, EPIPE, "the sandbox's broker has died %s %d",
	                 ending.si_code == CLD_EXITED ? "with status" : "of signal",
	                 ending.si_status);
}

int supervisor_close_broker(struct supervisor *supervisor, struct error *err)
{
	struct broker_link *broker = supervisor->broker;
	struct error cause;
	int r = 0;

	if (!broker)
		return 0;
	supervisor_dismiss_broker(supervisor);
	if (supervisor->started)
		r = drain(supervisor, &cause);
	if (r < 0)
		supervisor_note(supervisor, "broker_lost",
		                "the requests that were in flight are not in the log", "");
	pidfd_end(&broker->pidfd);
	if (broker->token_id)
		credentials_log(supervisor, "token", "revoke", broker->token_id,
		                "the sandbox has ended; so has every token narrowed from this", 0,
		                supervisor->killed_by);
	plan_draft_freep(&broker->draft);
	custody_close(&broker->custody);
	doors_close(&broker->doors);
	channel_close(&broker->channel);
	closep(&broker->poll_fd);
	guarded_free(&broker->token_key);
	secret_sources_free(&broker->sources);
	/* We have killed a held one ourselves, and an earlier failure says more. */
	if (broker->held || supervisor->ending == ENDING_ERROR)
		r = 0;
	message_free(broker->enclave);
	free(broker->token_id);
	free(broker->questions);
	free(TAKE_PTR(supervisor->broker));
	return r < 0 ? error_set(err, r, "%s", cause.message) : 0;
}
