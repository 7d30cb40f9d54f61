/* SPDX-License-Identifier: Apache-2.0 */
/* Who serves which request of the API, and those that have no file of their own. */
#include "agent/daemon/requests.h"

#include "agent/api/replies.h"
#include "agent/daemon/visits.h"
#include "agent/net/host.h"
#include "base/alloc.h"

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
	int r;

	if (request->type_case == CORPOCLAW__REQUEST__TYPE_TEMPLATE)
		r = actions_log_template(daemon, &client->peer, request->template_, err);
	else if (request->type_case == CORPOCLAW__REQUEST__TYPE_MODEL)
		r = actions_log_model(daemon, &client->peer, request->model, err);
	else if (request->type_case == CORPOCLAW__REQUEST__TYPE_KEYS)
		r = actions_log_key_broker(daemon, &client->peer, request->keys, err);
	else
		r = actions_log_workspace(daemon, &client->peer, request->workspace, err);
	if (!r)
		client_answer(daemon, client, REPLY_NOTED);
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

int requests_serve(struct daemon *daemon, struct client *client, const Corpoclaw__Request *request,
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
		sandbox_requests_list(daemon, client);
		return 0;
	case CORPOCLAW__REQUEST__TYPE_TOP:
		overview_serve(daemon, client, request->top);
		return 0;
	case CORPOCLAW__REQUEST__TYPE_KILL:
		return sandbox_requests_kill(daemon, client, request->kill, err);
	case CORPOCLAW__REQUEST__TYPE_APPLY:
		return sandbox_requests_apply(daemon, client, request->apply, err);
	case CORPOCLAW__REQUEST__TYPE_PHASE:
		return sandbox_requests_phase(daemon, client, request->phase, err);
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
