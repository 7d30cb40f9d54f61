/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/daemon/visits.h"

#include "agent/attach/ended.h"
#include "base/text.h"

#define EXEC_COMMAND_MAX (2u << 20)

static int check_command(const Corpoclaw__ExecRequest *request, struct error *err)
{
	size_t size = 0;

	if (!request->n_argv)
		return error_set(err, EINVAL, "there is no command to run");
	for (size_t i = 0; i < request->n_argv; i++) {
		const ProtobufCBinaryData *word = &request->argv[i];

		if (word->len && memchr(word->data, '\0', word->len))
			return error_set(err, EINVAL, "an argument has a NUL in it");
		size += word->len + 1;
	}
	if (size > EXEC_COMMAND_MAX)
		return error_set(err, E2BIG, "the command and its arguments exceed %u MiB",
		                 EXEC_COMMAND_MAX >> 20);
	return 0;
}

/*
 * One that is writing its workspace back counts too. It takes the connection with it when it goes,
 * and the client's next call finds how it ended.
 */
static size_t find_wards(struct daemon *daemon, uid_t caller, const char *start, struct ward **out)
{
	struct ward *ward;
	size_t count = 0;

	TAILQ_FOREACH(ward, &daemon->wards, link) {
		if (ward->info && (caller == 0 || caller == ward->info->owner_uid) &&
		    text_starts_with(ward->id, start)) {
			*out = ward;
			count++;
		}
	}
	return count;
}

static int tell_ending(struct daemon *daemon, struct client *client, Corpoclaw__EndedRun *run,
                       bool replays, struct error *err)
{
	Corpoclaw__RunStarted started = CORPOCLAW__RUN_STARTED__INIT;
	Corpoclaw__Notice notice = CORPOCLAW__NOTICE__INIT;
	Corpoclaw__Reply reply = CORPOCLAW__REPLY__INIT;
	int r;

	if (replays) {
		r = log_admin_action(daemon->log,
		                     ADMIN_ACTION(.action = "attach", .actor = client->peer.actor,
		                                  .subject = run->sandbox,
		                                  .detail = "it had ended"),
		                     err)
		            ?: log_flush(daemon->log, err);
		if (r < 0)
			return r;
		started.sandbox = run->sandbox;
		started.terminal = run->terminal;
		started.backlog = run->backlog;
		reply.type_case = CORPOCLAW__REPLY__TYPE_STARTED;
		reply.started = &started;
	} else {
		notice.text = run->backlog ? run->backlog->notices : "";
		reply.type_case = CORPOCLAW__REPLY__TYPE_NOTICE;
		reply.notice = &notice;
	}
	channel_send(&client->channel, &reply.base);
	run->ended->logged = true;
	reply.type_case = CORPOCLAW__REPLY__TYPE_ENDED;
	reply.ended = run->ended;
	client_answer(daemon, client, &reply);
	return 0;
}

static int check_ward(const struct ward *ward, const Corpoclaw__Visit *visit, const char *verb,
                      struct error *err)
{
	const Corpoclaw__PodOrigin *pod = ward->info->in_pod;

	if (pod)
		return error_set(err, EOPNOTSUPP,
		                 "sandbox %s is a pod; use `kubectl %s -n %s pod/%s`", ward->id,
		                 verb, pod->namespace_, pod->pod);
	if (visit->exec && ward->ended)
		return error_set(err, ESRCH, "sandbox %s has ended", ward->id);
	/* Such a supervisor would never answer. */
	if (!*ward->info->client && strcmp(ward->info->state, "running") == 0)
		return error_set(err, EOPNOTSUPP,
		                 "sandbox %s was started by an older release, which has no `%s`",
		                 ward->id, verb);
	return 0;
}

int visits_serve(struct daemon *daemon, struct client *client, const Corpoclaw__Request *request,
                 struct error *err)
{
	_cleanup_message_ Corpoclaw__EndedRun *ended = NULL;
	Corpoclaw__Order order = CORPOCLAW__ORDER__INIT;
	Corpoclaw__Visit visit = CORPOCLAW__VISIT__INIT;
	struct ward *ward = NULL;
	size_t running, over;
	const char *start;

	if (request->type_case == CORPOCLAW__REQUEST__TYPE_ATTACH)
		start = (visit.attach = request->attach)->sandbox;
	else if (request->type_case == CORPOCLAW__REQUEST__TYPE_WAIT)
		start = (visit.wait = request->wait)->sandbox;
	else
		start = (visit.exec = request->exec)->sandbox;
	if (!*start)
		return error_set(err, EINVAL, "name a sandbox");
	if (visit.exec && check_command(visit.exec, err) < 0)
		return -EINVAL;

	running = find_wards(daemon, client->peer.uid, start, &ward);
	over = ended_find(daemon->state_dir, client->peer.uid, start, &ended);
	if (running == 1 && ended && !strcmp(ended->sandbox, ward->id))
		running = 0;
	if (running + over > 1)
		return error_set(err, EINVAL, "%zu sandboxes start with '%s'; give more of the id",
		                 running + over, start);
	if (ended && visit.exec)
		return error_set(err, ESRCH, "sandbox %s has ended", ended->sandbox);
	if (ended)
		return tell_ending(daemon, client, ended, visit.attach, err);
	if (!ward)
		return error_set(err, ESRCH,
		                 "no sandbox of yours starts with '%s'; see `corpoclaw ps`", start);
	visit.actor = client->peer.actor;
	order.type_case = CORPOCLAW__ORDER__TYPE_VISIT;
	order.visit = &visit;
	return check_ward(ward, &visit, actions_word(request), err)
	               ?: client_hand_to_ward(daemon, client, ward, &order, err);
}

void visits_note_orphan(const struct daemon *daemon, const struct ward *ward)
{
	Corpoclaw__RunEnded ended = CORPOCLAW__RUN_ENDED__INIT;
	Corpoclaw__EndedRun run = CORPOCLAW__ENDED_RUN__INIT;

	if (strcmp(ward->info->client, "detached") != 0)
		return;
	ended.exit_status = STATUS_OWN_FAILURE;
	ended.reason = "orphaned";
	ended.report = "the sandbox's supervisor died; the agent has ended the sandbox and "
		       "quarantined its changes";
	run.sandbox = ward->info->sandbox;
	run.owner_uid = ward->info->owner_uid;
	run.ended = &ended;
	ended_write(daemon->state_dir, &run);
}
