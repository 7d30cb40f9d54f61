/* SPDX-License-Identifier: Apache-2.0 */
/*
 * The questions that nobody answered. They are kept nowhere but in the log, so its retention and
 * erasure cover them. A child searches it and answers the client, even if the agent has left.
 */
#include <poll.h>
#include <sys/resource.h>

#include "agent/api/replies.h"
#include "agent/audit/query.h"
#include "agent/daemon/daemon.h"
#include "base/fd.h"
#include "base/pidfd.h"
#include "base/text.h"

#define SEARCH_NICENESS 10
#define USER_SEARCH_SECONDS 60

/* The one search that all users but root share, or -1. */
static int user_search = -1;

static const char *or_null(const char *text)
{
	return *text ? text : NULL;
}

/* `user` is NULL for everyone's. */
static int search(const char *state_dir, const Corpoclaw__DeadLetters *wanted, const char *user,
                  struct approval_listing *out, struct error *err)
{
	const struct log_filter filter = { or_null(wanted->sandbox), or_null(wanted->tenant),
		                           or_null(wanted->task), wanted->since_ns,
		                           wanted->until_ns };
	_cleanup_(log_query_closep) struct log_query *records = NULL;
	const struct log_record *record;
	const Corpoclaw__Event *event;
	int r = log_query_open(state_dir, &filter, &records, err);

	if (r < 0)
		return r;
	while ((r = log_query_next(records, &record, &event, err)) > 0 || r == -ESTALE)
		if (r > 0 && event->type_case == CORPOCLAW__EVENT__TYPE_APPROVAL &&
		    event->approval->dead_letter && (!user || !strcmp(user, event->user)))
			approval_listing_add(out, event);
	return r;
}

static _Noreturn void be_searcher(const struct daemon *daemon, struct client *client,
                                  const Corpoclaw__DeadLetters *wanted, bool sees_all)
{
	struct approval_listing listing = { .list = CORPOCLAW__APPROVAL_LIST__INIT };
	Corpoclaw__Reply reply = CORPOCLAW__REPLY__INIT;
	struct buffer message = {};
	struct error err;

	if (fd_close_others(&client->channel.fd, 1) < 0)
		_exit(EXIT_FAILURE);
	setpriority(PRIO_PROCESS, 0, SEARCH_NICENESS);
	alarm(client->peer.uid ? USER_SEARCH_SECONDS : 0);
	reply.type_case = CORPOCLAW__REPLY__TYPE_APPROVALS;
	reply.approvals = &listing.list;
	if (search(daemon->state_dir, wanted, sees_all ? NULL : client->peer.name, &listing,
	           &err)) {
		text_escape_message(&message, err.message);
		channel_send(&client->channel, &REPLY_FAILURE(message.data)->base);
	} else {
		channel_send(&client->channel, &reply.base);
	}
	channel_flush(&client->channel, CHANNEL_FOREVER);
	_exit(EXIT_SUCCESS);
}

static bool user_search_runs(void)
{
	if (user_search >= 0 && poll(&(struct pollfd){ user_search, POLLIN, 0 }, 1, 0) > 0)
		closep(&user_search);
	return user_search >= 0;
}

int dead_letters_serve(struct daemon *daemon, struct client *client,
                       const Corpoclaw__DeadLetters *wanted, bool sees_all, struct error *err)
{
	pid_t child;

	if (client->peer.uid != 0 && user_search_runs())
		return error_set(err, EBUSY, "another search for dead letters runs; try again");
	child = fork();
	if (child < 0)
		return error_errno(err, errno, "cannot start a process to search the log");
	if (child == 0)
		be_searcher(daemon, client, wanted, sees_all);
	if (client->peer.uid != 0)
		user_search = pidfd_open(child, 0);
	client_free(daemon, client);
	return 0;
}
