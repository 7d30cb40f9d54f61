/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/enclave/link.h"

#include "agent/broker/broker.h"
#include "agent/broker/envelope.h"
#include "agent/sandbox/supervisor.h"
#include "base/clock.h"

#define REPLY_PATIENCE_MS 30000

const Corpoclaw__EnclaveLink *enclave_link_for(const struct secret_sources *sources,
                                               const struct policy *policy)
{
	for (size_t i = 0; i < policy->egress_count; i++) {
		const Terms__Terms *terms = policy->egress[i].broker;
		const char *name = "";

		if (terms && (terms->ssh || terms->credential))
			name = terms->ssh ? terms->ssh->secret : terms->credential->secret;
		for (size_t j = 0; j < sources->count; j++)
			if (sources->items[j]->enclave && !strcmp(sources->items[j]->name, name))
				return sources->items[j]->enclave;
	}
	return NULL;
}

int enclave_check_secret(const struct supervisor *supervisor, const Corpoclaw__SecretSource *source,
                         const char *from_file, struct error *err)
{
	bool is_there = source && source->enclave;

	if (is_there && !supervisor->broker->enclave)
		return error_set(err, EOPNOTSUPP,
		                 "secret '%s' is in the enclave, and this sandbox's broker is not; "
		                 "start the sandbox again with this policy",
		                 source->name);
	if (!is_there && supervisor->broker->enclave)
		return error_set(
			err, EOPNOTSUPP,
			"the secret %s is on this host, but this sandbox's broker is in the "
			"enclave, which takes no secret from the host",
			source ? source->name : from_file);
	return 0;
}

int enclave_check_terms(const Terms__Terms *terms, struct error *err)
{
	if (terms->mcp)
		return error_set(err, EOPNOTSUPP,
		                 "'mcp' cannot be in a sandbox with a secret in the enclave, which "
		                 "runs no schema, expression or program of the host's");
	if (terms->svid)
		return error_set(
			err, EOPNOTSUPP,
			"'svid' cannot be in a sandbox with a secret in the enclave, which "
			"takes no key from the host");
	return 0;
}

int enclave_take_report(struct supervisor *supervisor, const Broker__Report *report,
                        struct error *err)
{
	struct broker_link *broker = supervisor->broker;
	Corpoclaw__Event event = record_event(&supervisor->info);

	if (!broker->enclave ||
	    (report->type_case == BROKER__REPORT__TYPE_REPLY && !broker->awaits_reply))
		return error_set(err, EPROTO, "the sandbox's broker has spoken out of turn");
	if (report->type_case == BROKER__REPORT__TYPE_LOST)
		return error_set(err, ECONNABORTED, "the enclave at %s: %.1000s",
		                 broker->enclave->address, report->lost);
	if (report->type_case == BROKER__REPORT__TYPE_REPLY) {
		broker->awaits_reply = false;
		broker->reply = message_copy(&report->reply->base);
		return 0;
	}
	event.type_case = CORPOCLAW__EVENT__TYPE_CREDENTIAL;
	event.credential = report->custody;
	supervisor_log(supervisor, &event);
	return 0;
}

/* An enclave that does not answer ends the sandbox. One that declines gives -EKEYREJECTED. */
static int ask(struct supervisor *supervisor, const Broker__Order *order, Broker__Reply **out,
               struct error *err)
{
	uint64_t deadline = clock_ns(CLOCK_MONOTONIC) + REPLY_PATIENCE_MS * NS_PER_MS;
	struct broker_link *broker = supervisor->broker;
	int r = 0;

	if (broker->held || broker->finishing)
		return error_set(err, EBUSY, "the enclave is not asked while the sandbox is %s",
		                 broker->held ? "frozen" : "ending");
	supervisor_order_broker(supervisor, order, -1);
	for (broker->awaits_reply = true; !r && broker->awaits_reply;)
		r = supervisor_hear_broker(supervisor, deadline, err);
	*out = TAKE_PTR(broker->reply);
	if (r == -EAGAIN)
		r = error_set(err, ETIMEDOUT, "the enclave at %s did not answer in %d s",
		              broker->enclave->address, REPLY_PATIENCE_MS / 1000);
	if (r < 0 && supervisor->started && !supervisor->ending) {
		supervisor->failure = *err;
		supervisor_end(supervisor, ENDING_ERROR);
	}
	if (r < 0 || !*out)
		return error_negative(r);
	return *(*out)->failure ? error_set(err, EKEYREJECTED, "%.1000s", (*out)->failure) : 0;
}

static int blame(const struct supervisor *supervisor, int r, struct error *err)
{
	return r != -EKEYREJECTED ? r
	                          : error_wrap(err, EPERM, "the enclave at %s",
	                                       supervisor->broker->enclave->address);
}

int enclave_try_plan(struct supervisor *supervisor, Broker__Plan *plan, struct error *err)
{
	_cleanup_message_ Broker__Reply *reply = NULL;

	return blame(supervisor, ask(supervisor, BROKER_ORDER(TRIAL, .trial = plan), &reply, err),
	             err);
}

int enclave_mint(struct supervisor *supervisor, const char *const *caveats, char **out,
                 struct error *err)
{
	_cleanup_message_ Broker__Reply *reply = NULL;
	Broker__Caveats list = BROKER__CAVEATS__INIT;
	int r;

	list.items = (char **)caveats;
	while (caveats[list.n_items])
		list.n_items++;
	r = ask(supervisor, BROKER_ORDER(MINT, .mint = &list), &reply, err);
	if (!r)
		*out = message_text(reply->value);
	return blame(supervisor, r, err);
}

int enclave_verify(struct supervisor *supervisor, const char *token, struct error *err)
{
	_cleanup_message_ Broker__Reply *reply = NULL;

	return ask(supervisor, BROKER_ORDER(VERIFY, .verify = (char *)token), &reply, err);
}

int enclave_challenge(struct supervisor *supervisor, ProtobufCBinaryData challenge,
                      Broker__Reply **out, struct error *err)
{
	return ask(supervisor, BROKER_ORDER(CHALLENGE, .challenge = challenge), out, err);
}
