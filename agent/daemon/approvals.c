/* SPDX-License-Identifier: Apache-2.0 */
/* Who sees the sandboxes' questions, and who may answer. The supervisor that asked takes it on. */
#include "agent/approval/question_file.h"
#include "agent/daemon/daemon.h"
#include "base/alloc.h"

#define LISTING_MAX (16u << 20)

static bool is_approver(const struct daemon *daemon, const struct peer *peer)
{
	return peer->uid == 0 ||
	       (daemon->config.approvers && peer_in_group(peer, daemon->config.approvers));
}

/* NULL if it has none, or none for this caller's eyes. */
static Corpoclaw__ApprovalList *questions_of(const struct ward *ward, const struct peer *peer,
                                             bool sees_all)
{
	if (!ward_is_running(ward) || (!sees_all && peer->uid != ward->info->owner_uid))
		return NULL;
	return question_file_read(ward->dir);
}

void approval_listing_add(struct approval_listing *listing, const Corpoclaw__Event *event)
{
	listing->size += corpoclaw__event__get_packed_size(event);
	if (listing->size > LISTING_MAX)
		listing->list.left_out++;
	else
		*ARRAY_PUSH(listing->list.events, listing->list.n_events) =
			message_copy(&event->base);
}

static void serve_listing(struct daemon *daemon, struct client *client, const char *id)
{
	struct approval_listing all = { .list = CORPOCLAW__APPROVAL_LIST__INIT };
	bool sees_all = is_approver(daemon, &client->peer);
	Corpoclaw__Reply reply = CORPOCLAW__REPLY__INIT;
	const struct ward *ward;

	TAILQ_FOREACH(ward, &daemon->wards, link) {
		_cleanup_message_ Corpoclaw__ApprovalList *list =
			questions_of(ward, &client->peer, sees_all);

		for (size_t i = 0; list && i < list->n_events; i++)
			if (!*id || !strcmp(id, list->events[i]->approval->approval_id))
				approval_listing_add(&all, list->events[i]);
	}
	reply.type_case = CORPOCLAW__REPLY__TYPE_APPROVALS;
	reply.approvals = &all.list;
	client_answer(daemon, client, &reply);
	for (size_t i = 0; i < all.list.n_events; i++)
		message_free(all.list.events[i]);
	free((void *)all.list.events);
}

static struct ward *find_asker(struct daemon *daemon, const struct peer *peer, const char *id)
{
	bool sees_all = is_approver(daemon, peer);
	struct ward *ward;

	TAILQ_FOREACH(ward, &daemon->wards, link) {
		_cleanup_message_ Corpoclaw__ApprovalList *list =
			questions_of(ward, peer, sees_all);

		for (size_t i = 0; list && i < list->n_events; i++)
			if (!strcmp(list->events[i]->approval->approval_id, id))
				return ward;
	}
	return NULL;
}

static int serve_answer(struct daemon *daemon, struct client *client,
                        const Corpoclaw__ApproveRequest *request, struct error *err)
{
	struct ward *ward = find_asker(daemon, &client->peer, request->approval_id);
	Corpoclaw__Ruling ruling = CORPOCLAW__RULING__INIT;
	Corpoclaw__Order order = CORPOCLAW__ORDER__INIT;
	const struct peer *peer = &client->peer;

	if (request->answer != CORPOCLAW__APPROVAL_ANSWER__ANSWER_APPROVE &&
	    request->answer != CORPOCLAW__APPROVAL_ANSWER__ANSWER_DENY)
		return error_set(err, EINVAL, "the answer is neither to approve nor to deny");
	if (!ward)
		return error_set(err, ESRCH,
		                 "nothing waits for your answer as '%s'; see `corpoclaw approve`",
		                 request->approval_id);
	if (daemon->config.approvers && peer->uid != 0 && peer->uid == ward->info->owner_uid)
		return error_set(
			err, EPERM,
			"%s is from your own sandbox, so it is for root or someone else in "
			"the group '%s' to answer",
			request->approval_id, daemon->config.approvers);
	ruling.approval_id = request->approval_id;
	ruling.approve = request->answer == CORPOCLAW__APPROVAL_ANSWER__ANSWER_APPROVE;
	ruling.actor = peer->actor;
	order.type_case = CORPOCLAW__ORDER__TYPE_RULING;
	order.ruling = &ruling;
	return client_hand_to_ward(daemon, client, ward, &order, err);
}

int approvals_serve(struct daemon *daemon, struct client *client, const Corpoclaw__Request *request,
                    struct error *err)
{
	if (request->type_case == CORPOCLAW__REQUEST__TYPE_APPROVE)
		return serve_answer(daemon, client, request->approve, err);
	if (request->approvals->dead_letters)
		return dead_letters_serve(daemon, client, request->approvals->dead_letters,
		                          is_approver(daemon, &client->peer), err);
	serve_listing(daemon, client, request->approvals->approval_id);
	return 0;
}

void approvals_spool_abandoned(struct spool_writer *spool, const struct ward *ward)
{
	_cleanup_message_ Corpoclaw__ApprovalList *list = question_file_read(ward->dir);

	for (size_t i = 0; list && i < list->n_events; i++) {
		Corpoclaw__Approval approval = *list->events[i]->approval;
		Corpoclaw__Event event = record_event(ward->info);

		approval.state = "abandoned";
		event.type_case = CORPOCLAW__EVENT__TYPE_APPROVAL;
		event.approval = &approval;
		spool_writer_append(spool, &event);
	}
}
