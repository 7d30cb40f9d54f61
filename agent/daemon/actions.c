/* SPDX-License-Identifier: Apache-2.0 */
#include <inttypes.h>

#include "agent/daemon/daemon.h"
#include "base/alloc.h"
#include "base/clock.h"
#include "base/text.h"

#define CALLS_AT_ONCE 100
#define CALL_COST_NS NS_PER_SECOND
#define SUMMARY_DELAY_NS (5 * NS_PER_SECOND)
#define DETAIL_MAX 2048

/* The user's own, or else one that has rested. Once all are in use, the last is shared. */
static struct allowance *allowance_of(struct actions *actions, uid_t uid, uint64_t now)
{
	struct allowance *rested = NULL;

	for (size_t i = 0; i < ALLOWANCES; i++) {
		struct allowance *allowance = &actions->allowances[i];

		if (allowance->uid == uid)
			return allowance;
		if (!rested && allowance->paid_until_ns <= now && !allowance->skipped)
			rested = allowance;
	}
	if (rested)
		*rested = (struct allowance){ .uid = uid };
	else
		actions->allowances[ALLOWANCES - 1].is_shared = true;
	return rested ?: &actions->allowances[ALLOWANCES - 1];
}

/* False for one such call too many, which is then counted in place of being logged. */
static bool may_log(struct daemon *daemon, const struct peer *peer)
{
	uint64_t now = clock_ns(CLOCK_MONOTONIC), paid_until;
	struct allowance *allowance;

	if (peer->uid == 0)
		return true;
	allowance = allowance_of(&daemon->actions, peer->uid, now);
	paid_until = MAX(allowance->paid_until_ns, now) + CALL_COST_NS;
	if (paid_until - now <= CALLS_AT_ONCE * CALL_COST_NS) {
		allowance->paid_until_ns = paid_until;
		return true;
	}
	allowance->skipped++;
	daemon->actions.due_at = daemon->actions.due_at ?: now + SUMMARY_DELAY_NS;
	return false;
}

void actions_log_skipped(struct daemon *daemon)
{
	for (size_t i = 0; daemon->actions.due_at && i < ALLOWANCES; i++) {
		struct allowance *allowance = &daemon->actions.allowances[i];
		_cleanup_free_ char *actor = NULL, *detail = NULL;

		if (!allowance->skipped)
			continue;
		actor = allowance->is_shared ? xstrdup("several users")
		                             : peer_actor(allowance->uid, 0);
		detail = xasprintf("%" PRIu64 " more calls came too fast to be logged one by one",
		                   allowance->skipped);
		daemon_log_action(
			daemon, ADMIN_ACTION(.action = "flood", .actor = actor, .detail = detail));
		allowance->skipped = 0;
	}
	daemon->actions.due_at = 0;
}

const char *actions_word(const Corpoclaw__Request *request)
{
	const ProtobufCFieldDescriptor *type =
		request && request->version == API_VERSION
			? protobuf_c_message_descriptor_get_field(request->base.descriptor,
	                                                          request->type_case)
			: NULL;

	if (!type || type->type != PROTOBUF_C_TYPE_MESSAGE)
		return "call";
	if (request->type_case == CORPOCLAW__REQUEST__TYPE_CHECKPOINT &&
	    request->checkpoint->rotate_key)
		return "rotate_key";
	return type->name;
}

/* A caller's text can be of any length, and need not be UTF-8. */
static char *shown(const char *text)
{
	_cleanup_free_ char *start = xstrndup(text, DETAIL_MAX);
	struct buffer out = {};

	text_escape_message(&out, start);
	return buffer_take(&out);
}

void actions_log_refusal(struct daemon *daemon, const struct peer *peer, const char *action,
                         const char *why)
{
	_cleanup_free_ char *detail = shown(why);

	if (!peer->actor || !may_log(daemon, peer))
		return;
	if (!strcmp(action, "run"))
		daemon_note(daemon, "refuse", detail, peer->actor);
	else
		daemon_log_action(daemon,
		                  ADMIN_ACTION(.action = (char *)action, .actor = peer->actor,
		                               .detail = detail, .refused = true));
}

/* The name is in `detail`, which can be erased: a tenant's may be a person's. */
void actions_log_kill(struct daemon *daemon, const struct peer *peer,
                      const Corpoclaw__KillRequest *request, size_t matches)
{
	const char *const selectors[][2] = { { "sandbox", request->sandbox },
		                             { "task", request->task },
		                             { "tenant", request->tenant },
		                             { "all", "all" } };
	_cleanup_free_ char *name = NULL, *detail = NULL;
	size_t i = 0;

	if (!matches && !may_log(daemon, peer))
		return;
	while (!*selectors[i][1])
		i++;
	name = shown(selectors[i][1]);
	detail = xasprintf("%s: %zu matched", name, matches);
	daemon_log_action(daemon,
	                  ADMIN_ACTION(.action = "kill", .actor = peer->actor,
	                               .subject = (char *)selectors[i][0], .detail = detail));
}

int actions_log_workspace(struct daemon *daemon, const struct peer *peer,
                          const Corpoclaw__WorkspaceRequest *request, struct error *err)
{
	_cleanup_free_ char *detail = shown(request->options);
	char *action = request->drop ? "drop" : "restore";
	int r = admission_check_label("quarantine's id", request->quarantine, LABEL_MAX, err);

	if (r < 0)
		return r;
	if (!may_log(daemon, peer))
		return 0;
	return log_admin_action(daemon->log,
	                        ADMIN_ACTION(.action = request->of_state ? "drop_state" : action,
	                                     .actor = peer->actor, .subject = request->quarantine,
	                                     .detail = detail),
	                        err)
	               ?: log_flush(daemon->log, err);
}

int actions_log_template(struct daemon *daemon, const struct peer *peer,
                         const Corpoclaw__TemplateRequest *request, struct error *err)
{
	_cleanup_buffer_ struct buffer text = {};
	_cleanup_free_ char *detail = NULL;
	int r = admission_check_label("template", request->name, LABEL_MAX, err);

	if (peer->uid != 0)
		return error_set(err, EPERM, "only root may manage templates");
	if (r < 0)
		return r;
	buffer_printf(&text, "%s", request->digest);
	for (size_t i = 0; i < request->n_allowed_secrets; i++)
		buffer_printf(&text, "%s %s", i ? "" : ", allowing the findings",
		              request->allowed_secrets[i]);
	detail = shown(text.data);
	r = log_admin_action(
		daemon->log,
		ADMIN_ACTION(.action = request->remove ? "remove_template" : "build_template",
	                     .actor = peer->actor, .subject = request->name, .detail = detail),
		err);
	return r ?: log_flush(daemon->log, err);
}

int actions_log_model(struct daemon *daemon, const struct peer *peer,
                      const Corpoclaw__ModelRequest *request, struct error *err)
{
	_cleanup_free_ char *word = shown(request->action), *name = shown(request->name);
	_cleanup_free_ char *action = xasprintf("%s_model", word), *detail = shown(request->detail);

	if (peer->uid != 0)
		return error_set(err, EPERM, "only root may manage models");
	return log_admin_action(daemon->log,
	                        ADMIN_ACTION(.action = action, .actor = peer->actor,
	                                     .subject = name, .detail = detail),
	                        err)
	               ?: log_flush(daemon->log, err);
}

int actions_log_key_broker(struct daemon *daemon, const struct peer *peer,
                           const Corpoclaw__KeyBrokerRequest *request, struct error *err)
{
	int r;

	if (peer->uid != 0)
		return error_set(err, EPERM, "only root may serve keys");
	if (request->attestation)
		r = log_attestation(daemon->log, request->attestation, request->tenant, err);
	else
		r = log_admin_action(daemon->log,
		                     ADMIN_ACTION(.action = "serve_keys", .actor = peer->actor,
		                                  .detail = request->started),
		                     err);
	return r ?: daemon_checkpoint(daemon, err);
}
