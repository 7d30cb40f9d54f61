/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/identity/keeper.h"

#include "agent/broker/broker.h"
#include "agent/identity/mint.h"
#include "agent/identity/name.h"
#include "agent/sandbox/credentials.h"
#include "agent/sandbox/supervisor.h"
#include "base/alloc.h"
#include "base/clock.h"

/* While the command runs, its supervisor has other things to hear. */
#define RUNNING_PATIENCE_MS 2000
#define RETRY_MAX_MS 10000

static const Corpoclaw__IdentitySettings *settings_of(const struct supervisor *supervisor)
{
	return supervisor->assignment->assign->identity;
}

const char *svid_name(struct supervisor *supervisor)
{
	const Corpoclaw__IdentitySettings *settings = settings_of(supervisor);
	const Corpoclaw__SandboxInfo *info = &supervisor->info;

	if (!supervisor->svid.spiffe_id)
		supervisor->svid.spiffe_id =
			spiffe_id_of(settings ? settings->trust_domain : TRUST_DOMAIN_DEFAULT,
		                     info->tenant, info->task, info->sandbox);
	return supervisor->svid.spiffe_id;
}

/* Once for each cause in a row, however often it is tried. */
static void note_trouble(struct supervisor *supervisor, const struct error *trouble)
{
	struct svid_keeper *keeper = &supervisor->svid;

	if (*trouble->message && strcmp(trouble->message, keeper->last_trouble.message) != 0) {
		credentials_log(supervisor, "svid", "fail", svid_name(supervisor), trouble->message,
		                keeper->expires, NULL);
		supervisor_notice(supervisor, "warning: cannot renew the sandbox's identity: %s",
		                  trouble->message);
	}
	keeper->last_trouble = *trouble;
}

static struct minted *mint(struct supervisor *supervisor)
{
	return mint_svid(settings_of(supervisor), supervisor->slot.plan->state_dir,
	                 svid_name(supervisor));
}

/* SPIRE is waited for only if there is nothing to sign with. -EINPROGRESS if that was not enough.
 */
static int obtain(struct supervisor *supervisor, int patience_ms, struct minted **out,
                  struct error *err)
{
	const Corpoclaw__IdentitySettings *settings = settings_of(supervisor);
	struct renewal *renewal = &supervisor->svid.renewal;
	bool has_spire = *settings->spire_server;
	struct error trouble = {};
	int r = 0;

	if (renewal_has_ended(renewal, 0)) {
		renewal_finish(renewal, 0, &trouble);
		note_trouble(supervisor, &trouble);
	}
	*out = mint(supervisor);
	if (has_spire && (*out)->is_ageing && !renewal->pid)
		r = renewal_start(renewal, settings, supervisor->slot.plan->state_dir, err);
	if (has_spire && (*out)->result == -EKEYEXPIRED) {
		if (!r && !renewal_has_ended(renewal, patience_ms))
			r = error_set(err, EINPROGRESS, "SPIRE has not answered yet");
		r = r ?: renewal_finish(renewal, 0, err);
		if (r < 0)
			return r;
		minted_free(*out);
		*out = mint(supervisor);
	}
	if ((*out)->result < 0)
		return error_set(err, (*out)->result, "%s", (*out)->failure.message);
	if (r < 0 || !(*out)->is_ageing)
		note_trouble(supervisor, r < 0 ? err : &(struct error){});
	return 0;
}

static int issue(struct supervisor *supervisor, bool for_broker, int patience_ms, struct error *err)
{
	_cleanup_(minted_freep) struct minted *svid = NULL;
	struct svid_keeper *keeper = &supervisor->svid;
	Broker__Svid message = BROKER__SVID__INIT;
	_cleanup_free_ char *detail = NULL;
	uint64_t now_ns, left_ns;
	int r;

	if (!settings_of(supervisor))
		return error_set(err, ENOTSUP,
		                 "the agent that started it is older than identities");
	r = obtain(supervisor, patience_ms, &svid, err);
	if (r < 0)
		return r;
	message.chain = message_bytes(svid->chain);
	message.key = message_bytes(svid->key);
	if (for_broker)
		supervisor_send_svid(supervisor, &message);
	now_ns = clock_ns(CLOCK_REALTIME);
	left_ns = MAX(svid->expires * NS_PER_SECOND, now_ns + NS_PER_SECOND) - now_ns;
	keeper->due_ns = now_ns + left_ns / 2;
	keeper->expires = svid->expires;
	keeper->is_with_broker = for_broker;
	free(keeper->chain);
	keeper->chain = xstrdup(svid->chain);
	detail = xasprintf("serial %s", svid->serial);
	credentials_log(supervisor, "svid", "issue", keeper->spiffe_id, detail, svid->expires,
	                NULL);
	return 0;
}

static bool wants_svid(const struct policy *policy)
{
	for (size_t i = 0; i < policy->egress_count; i++)
		if (policy->egress[i].broker && policy->egress[i].broker->svid)
			return true;
	return false;
}

int svid_provide(struct supervisor *supervisor, const struct policy *policy, struct error *err)
{
	int r = 0;

	if (!supervisor->svid.is_with_broker && wants_svid(policy))
		r = issue(supervisor, true,
		          supervisor->started ? RUNNING_PATIENCE_MS : 2 * SPIRE_PATIENCE_MS, err);
	return r < 0 ? error_wrap(err, r, "cannot give the sandbox its identity") : 0;
}

uint64_t svid_tend(struct supervisor *supervisor)
{
	struct svid_keeper *keeper = &supervisor->svid;
	uint64_t now_ns = clock_ns(CLOCK_REALTIME), retry_ms;
	struct error err;
	int r;

	if (!keeper->is_with_broker)
		return UINT64_MAX;
	if (now_ns < keeper->due_ns)
		return keeper->due_ns - now_ns;
	r = issue(supervisor, true, 0, &err);
	if (r < 0) {
		retry_ms = MIN(settings_of(supervisor)->svid_lifetime_ms / 8, RETRY_MAX_MS);
		keeper->due_ns = now_ns + retry_ms * NS_PER_MS;
	}
	if (r < 0 && r != -EINPROGRESS)
		note_trouble(supervisor, &err);
	return keeper->due_ns > now_ns ? keeper->due_ns - now_ns : 0;
}

int svid_answer(struct supervisor *supervisor, Corpoclaw__CredentialAnswer *answer,
                struct error *err)
{
	struct svid_keeper *keeper = &supervisor->svid;
	int r = 0;

	if (!keeper->is_with_broker && clock_ns(CLOCK_REALTIME) >= keeper->due_ns)
		r = issue(supervisor, false, RUNNING_PATIENCE_MS, err);
	answer->spiffe_id = keeper->spiffe_id;
	answer->chain = keeper->chain;
	answer->expires_ns = keeper->expires * NS_PER_SECOND;
	return r;
}
