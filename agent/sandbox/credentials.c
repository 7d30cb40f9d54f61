/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/sandbox/credentials.h"

#include "agent/sandbox/supervisor.h"
#include "agent/token/root.h"
#include "base/clock.h"

void credentials_log(struct supervisor *supervisor, const char *kind, const char *action,
                     const char *subject, const char *detail, uint64_t expires, const char *actor)
{
	Corpoclaw__CredentialUse use = CORPOCLAW__CREDENTIAL_USE__INIT;
	Corpoclaw__Event event = record_event(&supervisor->info);

	use.kind = (char *)kind;
	use.action = (char *)action;
	use.subject = (char *)subject;
	use.detail = message_bytes(detail);
	use.expires_ns = expires * NS_PER_SECOND;
	use.actor = (char *)(actor ?: "");
	event.type_case = CORPOCLAW__EVENT__TYPE_CREDENTIAL;
	event.credential = &use;
	supervisor_log(supervisor, &event);
}

static int find_answer(struct supervisor *supervisor, const Corpoclaw__CredentialOrder *order,
                       Corpoclaw__CredentialAnswer *answer, struct strings *texts,
                       struct error *err)
{
	answer->sandbox = supervisor->info.sandbox;
	switch (order->request->type_case) {
	case CORPOCLAW__CREDENTIAL_REQUEST__TYPE_SVID:
		return svid_answer(supervisor, answer, err);
	case CORPOCLAW__CREDENTIAL_REQUEST__TYPE_VERIFY:
	case CORPOCLAW__CREDENTIAL_REQUEST__TYPE_REVOKE:
	case CORPOCLAW__CREDENTIAL_REQUEST__TYPE_REVOKE_ID:
		return token_answer(supervisor, order->request, order->actor, answer, texts, err);
	default:
		return error_set(err, EPROTO, "this sandbox does not know that request");
	}
}

void credentials_answer(struct supervisor *supervisor, const Corpoclaw__CredentialOrder *order)
{
	_cleanup_caller_ struct channel caller = supervisor_take_caller(supervisor);
	Corpoclaw__CredentialAnswer answer = CORPOCLAW__CREDENTIAL_ANSWER__INIT;
	_cleanup_(strings_free) struct strings texts = {};
	Corpoclaw__Reply reply = CORPOCLAW__REPLY__INIT;
	struct error err;

	reply.type_case = CORPOCLAW__REPLY__TYPE_CREDENTIAL;
	reply.credential = &answer;
	if (find_answer(supervisor, order, &answer, &texts, &err) < 0) {
		supervisor_refuse(supervisor, &caller, order->actor, &err);
	} else {
		supervisor_flush_log(supervisor, NULL);
		supervisor_await_log(supervisor);
		channel_send(&caller, &reply.base);
	}
}
