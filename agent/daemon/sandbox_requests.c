/* SPDX-License-Identifier: Apache-2.0 */
/* Requests about running sandboxes. Users see and change only their own. */
#include "agent/daemon/requests.h"
#include "agent/tenant/rights.h"
#include "base/alloc.h"
#include "base/text.h"

#define GRACE_MAX_MS (24 * 3600 * 1000)

static Corpoclaw__Reply list_reply(Corpoclaw__SandboxList *list)
{
	Corpoclaw__Reply reply = CORPOCLAW__REPLY__INIT;

	reply.type_case = CORPOCLAW__REPLY__TYPE_SANDBOXES;
	reply.sandboxes = list;
	return reply;
}

/* `filter` is NULL for all. */
static bool is_selected(const struct client *client, const struct ward *ward,
                        const Corpoclaw__KillRequest *filter)
{
	if (!ward_is_running(ward) ||
	    (client->peer.uid != 0 && client->peer.uid != ward->info->owner_uid))
		return false;
	return !filter || filter->all ||
	       (*filter->sandbox && text_starts_with(ward->id, filter->sandbox)) ||
	       (*filter->task && !strcmp(filter->task, ward->info->task)) ||
	       (*filter->tenant && !strcmp(filter->tenant, ward->info->tenant));
}

static Corpoclaw__SandboxList *select_sandboxes(struct daemon *daemon, const struct client *client,
                                                const Corpoclaw__KillRequest *filter)
{
	Corpoclaw__SandboxList list = CORPOCLAW__SANDBOX_LIST__INIT;
	_cleanup_free_ Corpoclaw__SandboxInfo **selected = NULL;
	const struct ward *ward;

	TAILQ_FOREACH(ward, &daemon->wards, link)
		if (is_selected(client, ward, filter))
			*ARRAY_PUSH(selected, list.n_sandboxes) = ward->info;
	list.sandboxes = selected;
	return message_copy(&list.base);
}

int sandbox_requests_kill(struct daemon *daemon, struct client *client,
                          const Corpoclaw__KillRequest *request, struct error *err)
{
	struct ward *ward;

	if (!!*request->sandbox + !!*request->task + !!*request->tenant + request->all != 1)
		return error_set(err, EINVAL, "name one of a sandbox, a task, a tenant or all");
	if (request->bar && member_bar(daemon, &client->peer, request, err) < 0)
		return -EINVAL;
	client->awaited = select_sandboxes(daemon, client, request);
	if (*request->sandbox && client->awaited->n_sandboxes > 1)
		return error_set(err, EINVAL, "%zu sandboxes start with '%s'; give more of the id",
		                 client->awaited->n_sandboxes, request->sandbox);
	actions_log_kill(daemon, &client->peer, request, client->awaited->n_sandboxes);
	TAILQ_FOREACH(ward, &daemon->wards, link)
		if (is_selected(client, ward, request))
			ward_kill(daemon, ward, client->peer.actor);
	clients_settle_kills(daemon);
	return 0;
}

struct ward *client_choose_ward(struct daemon *daemon, const struct client *client, char *start,
                                struct error *err)
{
	Corpoclaw__KillRequest filter = CORPOCLAW__KILL_REQUEST__INIT;
	struct ward *ward, *chosen = NULL;
	size_t count = 0;

	filter.sandbox = start;
	TAILQ_FOREACH(ward, &daemon->wards, link) {
		if (is_selected(client, ward, &filter)) {
			chosen = ward;
			count++;
		}
	}
	if (count == 1)
		return chosen;
	error_format(err, 0, "%zu of your running sandboxes start with '%s'", count, start);
	return NULL;
}

int client_hand_to_ward(struct daemon *daemon, struct client *client, struct ward *ward,
                        Corpoclaw__Order *order, struct error *err)
{
	daemon_unwatch(daemon, &client->channel);
	if (ward_send(daemon, ward, order, &client->channel.fd) < 0)
		return error_set(err, EBUSY, "sandbox %s is busy with another request", ward->id);
	client_free(daemon, client);
	return 0;
}

int sandbox_requests_apply(struct daemon *daemon, struct client *client,
                           Corpoclaw__ApplyRequest *request, struct error *err)
{
	_cleanup_(rights_free) struct rights rights = {};
	Corpoclaw__SecretSource *secrets[SECRETS_MAX];
	Corpoclaw__Apply apply = CORPOCLAW__APPLY__INIT;
	Corpoclaw__Order order = CORPOCLAW__ORDER__INIT;
	struct ward *chosen;

	if (admission_check_policy(request->policy, err) < 0)
		return -EINVAL;
	if (request->grace_ms > GRACE_MAX_MS)
		return error_set(err, EINVAL, "the grace is a day at most");
	chosen = client_choose_ward(daemon, client, request->sandbox, err);
	if (!chosen)
		return -ESRCH;
	if (rights_of_tenant(&daemon->config, daemon, chosen->info->tenant, &rights, err) < 0)
		return -ENOENT;
	apply.bounds = rights.bounds;
	apply.n_bounds = rights.bound_count;
	apply.with_bounds = true;
	apply.secrets = secrets;
	apply.n_secrets = secret_sources_of(&daemon->config.secrets, chosen->info->tenant,
	                                    chosen->info->user, secrets);
	apply.request = request;
	apply.actor = client->peer.actor;
	order.type_case = CORPOCLAW__ORDER__TYPE_APPLY;
	order.apply = &apply;
	return client_hand_to_ward(daemon, client, chosen, &order, err);
}

int sandbox_requests_phase(struct daemon *daemon, struct client *client,
                           Corpoclaw__PhaseRequest *request, struct error *err)
{
	struct ward *chosen = client_choose_ward(daemon, client, request->sandbox, err);
	Corpoclaw__PhaseOrder phase = CORPOCLAW__PHASE_ORDER__INIT;
	Corpoclaw__Order order = CORPOCLAW__ORDER__INIT;

	if (!chosen)
		return -ESRCH;
	phase.request = request;
	phase.actor = client->peer.actor;
	order.type_case = CORPOCLAW__ORDER__TYPE_PHASE;
	order.phase = &phase;
	return client_hand_to_ward(daemon, client, chosen, &order, err);
}

void sandbox_requests_list(struct daemon *daemon, struct client *client)
{
	_cleanup_message_ Corpoclaw__SandboxList *list = select_sandboxes(daemon, client, NULL);
	Corpoclaw__Reply reply = list_reply(list);

	client_answer(daemon, client, &reply);
}

static bool any_is_running(const struct daemon *daemon, const Corpoclaw__SandboxList *list)
{
	const struct ward *ward;

	TAILQ_FOREACH(ward, &daemon->wards, link)
		for (size_t i = 0; ward->doomed && !ward->ended && i < list->n_sandboxes; i++)
			if (!strcmp(ward->id, list->sandboxes[i]->sandbox))
				return true;
	return false;
}

void clients_settle_kills(struct daemon *daemon)
{
	for (struct client *client = LIST_FIRST(&daemon->clients), *next; client; client = next) {
		Corpoclaw__Reply reply = list_reply(client->awaited);

		next = LIST_NEXT(client, link);
		if (client->awaited && !any_is_running(daemon, client->awaited))
			client_answer(daemon, client, &reply);
	}
}

void sandbox_requests_send_running(struct daemon *daemon, struct client *client,
                                   const char *warning)
{
	_cleanup_message_ Corpoclaw__SandboxList *list = select_sandboxes(daemon, client, NULL);
	Corpoclaw__Reply reply = list_reply(list);

	reply.warning = (char *)warning;
	channel_send(&client->channel, &reply.base);
}
