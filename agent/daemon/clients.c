/* SPDX-License-Identifier: Apache-2.0 */
/* The API socket: one request on each connection. Users see and kill only their own sandboxes. */
#include <sys/socket.h>

#include "agent/confine/confine.h"
#include "agent/daemon/daemon.h"
#include "agent/daemon/visits.h"
#include "agent/net/host.h"
#include "agent/tenant/rights.h"
#include "base/alloc.h"
#include "base/text.h"

/* Connections that have not been handed to a supervisor, for each user but root. */
#define CONNECTIONS_PER_USER 64
#define USER_REQUEST_MAX (12u << 20)
#define GRACE_MAX_MS (24 * 3600 * 1000)
#define FAREWELL_PATIENCE_MS 1000

void client_free(struct daemon *daemon, struct client *client)
{
	daemon_unwatch(daemon, &client->channel);
	channel_close(&client->channel);
	LIST_REMOVE(client, link);
	message_free(client->awaited);
	message_free(client->erasure);
	peer_free(&client->peer);
	free(client);
}

void client_answer(struct daemon *daemon, struct client *client, const Corpoclaw__Reply *reply)
{
	client->asked = true;
	if (channel_send(&client->channel, &reply->base) < 0 || !client->channel.out.size) {
		client_free(daemon, client);
		return;
	}
	message_free(TAKE_PTR(client->awaited));
	daemon_watch(daemon, &client->watch, &client->channel);
}

void client_refuse(struct daemon *daemon, struct client *client, const char *action,
                   const char *message)
{
	Corpoclaw__Failure failure = CORPOCLAW__FAILURE__INIT;
	Corpoclaw__Reply reply = CORPOCLAW__REPLY__INIT;
	_cleanup_buffer_ struct buffer text = {};

	actions_log_refusal(daemon, &client->peer, action, message);
	text_escape_message(&text, message);
	failure.message = text.data;
	reply.type_case = CORPOCLAW__REPLY__TYPE_FAILURE;
	reply.failure = &failure;
	client_answer(daemon, client, &reply);
}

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

static int serve_run(struct daemon *daemon, struct client *client, Corpoclaw__RunRequest *request,
                     struct error *err)
{
	_cleanup_message_ Corpoclaw__Order *order = NULL;
	bool foreign = !peer_shares_network(client->channel.fd, daemon->listen_fd);
	int r;

	if (foreign && daemon->on_demand && client->peer.uid == 0 && !wards_any_running(daemon) &&
	    TAILQ_EMPTY(&daemon->pools.list))
		daemon_leave(daemon, xstrdup(client->peer.actor));
	/* The client calls again, and finds or starts the next agent. */
	if (daemon->leaving) {
		client_free(daemon, client);
		return 0;
	}
	/* The sandbox would get the agent's network, which may be more than the caller has. */
	if (foreign)
		r = error_set(
			err, EXDEV,
			"the agent for %s is in another network namespace; use another --state-dir",
			daemon->state_dir);
	else
		r = admission_check(daemon, &client->peer, request, &order, err) ?: log_flush(daemon->log, err) ?: net_host_refresh(daemon->network, err);
	if (r < 0)
		return r;
	daemon_unwatch(daemon, &client->channel);
	r = wards_assign(daemon, order, &client->channel.fd, err);
	if (!r)
		client_free(daemon, client);
	return r;
}

static int serve_kill(struct daemon *daemon, struct client *client,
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

static int serve_apply(struct daemon *daemon, struct client *client,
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

static int serve_phase(struct daemon *daemon, struct client *client,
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

static int serve_stop(struct daemon *daemon, struct client *client,
                      const Corpoclaw__StopRequest *request, struct error *err)
{
	if (client->peer.uid != 0)
		return error_set(err, EPERM, "only root may stop the agent");
	if (request->only_if_on_demand && !daemon->on_demand)
		return error_set(err, EALREADY, "another agent is running for %s",
		                 daemon->state_dir);
	client->awaits_stop = true;
	daemon->pools.end_with_agent |= request->end_pools;
	daemon_leave(daemon, xstrdup(client->peer.actor));
	return 0;
}

static void serve_list(struct daemon *daemon, struct client *client)
{
	_cleanup_message_ Corpoclaw__SandboxList *list = select_sandboxes(daemon, client, NULL);
	Corpoclaw__Reply reply = list_reply(list);

	client_answer(daemon, client, &reply);
}

static int serve_checkpoint(struct daemon *daemon, struct client *client,
                            const Corpoclaw__CheckpointRequest *request, struct error *err)
{
	Corpoclaw__Checkpoint checkpoint = CORPOCLAW__CHECKPOINT__INIT;
	Corpoclaw__Reply reply = CORPOCLAW__REPLY__INIT;
	int r = sealing_serve(daemon, &client->peer, request, err);

	if (r < 0)
		return r;
	checkpoint.note = (char *)sealer_note(daemon->sealing.sealer);
	reply.type_case = CORPOCLAW__REPLY__TYPE_CHECKPOINT;
	reply.checkpoint = &checkpoint;
	client_answer(daemon, client, &reply);
	return 0;
}

static int serve_note(struct daemon *daemon, struct client *client,
                      const Corpoclaw__Request *request, struct error *err)
{
	Corpoclaw__Noted noted = CORPOCLAW__NOTED__INIT;
	Corpoclaw__Reply reply = CORPOCLAW__REPLY__INIT;
	int r;

	if (request->type_case == CORPOCLAW__REQUEST__TYPE_TEMPLATE)
		r = actions_log_template(daemon, &client->peer, request->template_, err);
	else if (request->type_case == CORPOCLAW__REQUEST__TYPE_MODEL)
		r = actions_log_model(daemon, &client->peer, request->model, err);
	else if (request->type_case == CORPOCLAW__REQUEST__TYPE_KEYS)
		r = actions_log_key_broker(daemon, &client->peer, request->keys, err);
	else
		r = actions_log_workspace(daemon, &client->peer, request->workspace, err);
	reply.type_case = CORPOCLAW__REPLY__TYPE_NOTED;
	reply.noted = &noted;
	if (!r)
		client_answer(daemon, client, &reply);
	return r;
}

static int serve_operator(struct daemon *daemon, struct client *client,
                          const Corpoclaw__Request *request, struct error *err)
{
	_cleanup_message_ Corpoclaw__Reply *reply = NULL;
	int r = 0;

	if (request->type_case == CORPOCLAW__REQUEST__TYPE_RELOAD)
		r = daemon_reload(daemon, client->peer.uid, client->peer.actor, &reply, err);
	else
		reply = vitals_answer(daemon, request, client->peer.uid == 0);
	if (!r)
		client_answer(daemon, client, reply);
	return r;
}

/* After a success the client may be gone. */
static int serve(struct daemon *daemon, struct client *client, const Corpoclaw__Request *request,
                 struct error *err)
{
	if (request->version != API_VERSION)
		return error_set(err, EPROTO, "this agent speaks API version %d, not %u",
		                 API_VERSION, request->version);
	switch (request->type_case) {
	case CORPOCLAW__REQUEST__TYPE_RUN:
		return serve_run(daemon, client, request->run, err);
	case CORPOCLAW__REQUEST__TYPE_EXPLAIN:
		request->explain->explain = true;
		return serve_run(daemon, client, request->explain, err);
	case CORPOCLAW__REQUEST__TYPE_LIST:
		serve_list(daemon, client);
		return 0;
	case CORPOCLAW__REQUEST__TYPE_TOP:
		overview_serve(daemon, client, request->top);
		return 0;
	case CORPOCLAW__REQUEST__TYPE_KILL:
		return serve_kill(daemon, client, request->kill, err);
	case CORPOCLAW__REQUEST__TYPE_APPLY:
		return serve_apply(daemon, client, request->apply, err);
	case CORPOCLAW__REQUEST__TYPE_PHASE:
		return serve_phase(daemon, client, request->phase, err);
	case CORPOCLAW__REQUEST__TYPE_APPROVALS:
	case CORPOCLAW__REQUEST__TYPE_APPROVE:
		return approvals_serve(daemon, client, request, err);
	case CORPOCLAW__REQUEST__TYPE_CREDENTIAL:
	case CORPOCLAW__REQUEST__TYPE_IDENTITY:
		return credentials_serve(daemon, client, request, err);
	case CORPOCLAW__REQUEST__TYPE_ATTACH:
	case CORPOCLAW__REQUEST__TYPE_WAIT:
	case CORPOCLAW__REQUEST__TYPE_EXEC:
		return visits_serve(daemon, client, request, err);
	case CORPOCLAW__REQUEST__TYPE_CHECKPOINT:
		return serve_checkpoint(daemon, client, request->checkpoint, err);
	case CORPOCLAW__REQUEST__TYPE_HOLD:
	case CORPOCLAW__REQUEST__TYPE_RELEASE:
		return holds_serve(daemon, client, request, err);
	case CORPOCLAW__REQUEST__TYPE_ERASE:
		return erasure_serve(daemon, client, request->erase, err);
	case CORPOCLAW__REQUEST__TYPE_WORKSPACE:
	case CORPOCLAW__REQUEST__TYPE_TEMPLATE:
	case CORPOCLAW__REQUEST__TYPE_MODEL:
	case CORPOCLAW__REQUEST__TYPE_KEYS:
		return serve_note(daemon, client, request, err);
	case CORPOCLAW__REQUEST__TYPE_METRICS:
	case CORPOCLAW__REQUEST__TYPE_HEALTH:
	case CORPOCLAW__REQUEST__TYPE_RELOAD:
		return serve_operator(daemon, client, request, err);
	case CORPOCLAW__REQUEST__TYPE_POOL_SET:
	case CORPOCLAW__REQUEST__TYPE_POOL_REMOVE:
	case CORPOCLAW__REQUEST__TYPE_POOL_STATUS:
		return pools_serve(daemon, client, request, err);
	case CORPOCLAW__REQUEST__TYPE_FLEET:
		return member_serve(daemon, client, request->fleet, err);
	case CORPOCLAW__REQUEST__TYPE_POD_ATTACH:
	case CORPOCLAW__REQUEST__TYPE_POD_DETACH:
	case CORPOCLAW__REQUEST__TYPE_POD_CHECK:
	case CORPOCLAW__REQUEST__TYPE_POD_COLLECT:
	case CORPOCLAW__REQUEST__TYPE_POD_CONTAINER:
	case CORPOCLAW__REQUEST__TYPE_POD_TOMBSTONES:
	case CORPOCLAW__REQUEST__TYPE_POD_LIFT:
		return pods_serve(daemon, client, request, err);
	case CORPOCLAW__REQUEST__TYPE_GPU_CLEAR:
		return gpu_sweep_serve_clear(daemon, client, request->gpu_clear->address, err);
	case CORPOCLAW__REQUEST__TYPE_STOP:
		return serve_stop(daemon, client, request->stop, err);
	default:
		return error_set(err, EPROTO, "this agent does not know that request");
	}
}

static void client_ready(struct daemon *daemon, struct watch *watch)
{
	_cleanup_message_ Corpoclaw__Request *request = NULL;
	struct client *client = (struct client *)watch;
	bool answering = client->channel.out.size;
	struct error err;
	int r;

	if (answering && channel_flush(&client->channel, 0) != -EAGAIN) {
		client_free(daemon, client);
		return;
	}
	r = channel_receive(&client->channel, &corpoclaw__request__descriptor, 0, (void *)&request);
	if (r == -EAGAIN)
		return;
	if (r == -EPIPE || client->asked) {
		client_free(daemon, client);
		return;
	}
	client->asked = true;
	r = r < 0 ? error_errno(&err, r, "cannot read the request")
	          : serve(daemon, client, request, &err);
	if (r < 0)
		client_refuse(daemon, client, actions_word(request), err.message);
}

static int check_caller(const struct daemon *daemon, const struct peer *peer, struct error *err)
{
	const struct client *other;
	unsigned int connections = 0;

	if (peer->uid == 0)
		return 0;
	if (peer->uid >= SANDBOX_FIRST_ID && peer->uid <= HELPER_LAST_ID)
		return error_set(err, EPERM, "a sandbox may not call an agent");
	if (daemon->config.group && !peer_in_group(peer, daemon->config.group))
		return error_set(err, EPERM,
		                 "this agent serves only root and the group '%s'; use sudo, or "
		                 "join it and log in again",
		                 daemon->config.group);
	LIST_FOREACH(other, &daemon->clients, link)
		connections += other->peer.uid == peer->uid;
	if (connections > CONNECTIONS_PER_USER)
		return error_set(err, EMFILE, "%s has more than %d calls open", peer->name,
		                 CONNECTIONS_PER_USER);
	return 0;
}

void clients_accept(struct daemon *daemon)
{
	int fd = accept4(daemon->listen_fd, NULL, NULL, SOCK_CLOEXEC), r;
	struct client *client;
	struct error err;

	if (fd < 0)
		return;
	client = xcalloc(1, sizeof(*client));
	client->watch.ready = client_ready;
	client->channel.fd = fd;
	LIST_INSERT_HEAD(&daemon->clients, client, link);
	r = peer_of_socket(fd, &client->peer);
	r = r < 0 ? error_errno(&err, r, "cannot tell who is calling")
	          : check_caller(daemon, &client->peer, &err);
	if (r < 0) {
		client_refuse(daemon, client, "call", err.message);
		return;
	}
	client->channel.receive_max = client->peer.uid ? USER_REQUEST_MAX : 0;
	daemon_watch(daemon, &client->watch, &client->channel);
	/* Served at once if it can be, so that a burst of honest calls does not count as open. */
	client_ready(daemon, &client->watch);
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

/* `agent stop` is answered last of all, with the sandboxes that run on. */
void clients_close_all(struct daemon *daemon, const char *warning)
{
	struct client *client;

	while ((client = LIST_FIRST(&daemon->clients))) {
		if (client->awaits_stop) {
			_cleanup_message_ Corpoclaw__SandboxList *list =
				select_sandboxes(daemon, client, NULL);
			Corpoclaw__Reply reply = list_reply(list);

			reply.warning = (char *)(warning ?: "");
			channel_send(&client->channel, &reply.base);
		}
		channel_flush(&client->channel, client->peer.uid ? 0 : FAREWELL_PATIENCE_MS);
		client_free(daemon, client);
	}
}
