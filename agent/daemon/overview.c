/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/daemon/daemon.h"
#include "base/alloc.h"
#include "base/clock.h"
#include "base/text.h"

#define ASK_INTERVAL_NS (200 * NS_PER_MS) /* however many callers there are */
#define PATIENCE_NS NS_PER_SECOND
#define KILLED_SHOWN_NS (300 * NS_PER_SECOND)
#define VERDICTS_SHOWN 100

void overview_hear(struct daemon *daemon, struct ward *ward,
                   const Corpoclaw__ActivityReport *report)
{
	struct overview *overview = &daemon->overview;
	struct killed_sandbox *killed;

	message_free(TAKE_PTR(ward->look.report));
	if (report->activity) {
		ward->look.report = message_copy(&report->base);
		ward->look.unanswered = false;
	} else if (ward->info) {
		killed = &overview->killed[overview->killed_count++ % KILLED_KEPT];
		message_free(killed->report);
		*killed =
			(struct killed_sandbox){ message_copy(&report->base), ward->info->owner_uid,
			                         clock_ns(CLOCK_MONOTONIC) };
		ward->look.killed = true;
	}
}

static bool is_shown(const struct client *client, const Corpoclaw__TopRequest *request, uid_t owner,
                     const char *id)
{
	return (client->peer.uid == 0 || client->peer.uid == owner) &&
	       text_starts_with(id, request->sandbox);
}

static bool shows_ward(const struct client *client, const Corpoclaw__TopRequest *request,
                       const struct ward *ward)
{
	return ward_is_running(ward) && !ward->look.killed &&
	       is_shown(client, request, ward->info->owner_uid, ward->id);
}

/* One question at a time, so that a supervisor that is busy or stopped has no queue of them. */
static void ask(struct daemon *daemon, struct ward *ward, uint64_t now)
{
	Corpoclaw__Order order = CORPOCLAW__ORDER__INIT;

	if (ward->look.unanswered || now - ward->look.asked_ns < ASK_INTERVAL_NS ||
	    strcmp(ward->info->state, "running") != 0)
		return;
	order.type_case = CORPOCLAW__ORDER__TYPE_LOOK;
	order.look = true;
	ward_send(daemon, ward, &order, NULL);
	ward->look.asked_ns = now;
	ward->look.unanswered = true;
}

static void add_verdicts(Corpoclaw__Overview *out, const Corpoclaw__ActivityReport *report)
{
	for (size_t i = 0; report && i < report->n_verdicts; i++)
		*ARRAY_PUSH(out->verdicts, out->n_verdicts) = report->verdicts[i];
}

static void add_ward(Corpoclaw__Overview *out, const struct ward *ward)
{
	Corpoclaw__SandboxActivity *entry = xcalloc(1, sizeof(*entry));

	corpoclaw__sandbox_activity__init(entry);
	entry->info = xcalloc(1, sizeof(*entry->info));
	*entry->info = *ward->info;
	entry->info->n_argv = 0;
	entry->activity = ward->look.report ? ward->look.report->activity : NULL;
	entry->silent = ward->look.unanswered &&
	                clock_ns(CLOCK_MONOTONIC) - ward->look.asked_ns >= PATIENCE_NS;
	*ARRAY_PUSH(out->sandboxes, out->n_sandboxes) = entry;
	add_verdicts(out, ward->look.report);
}

static int newest_first(const void *a, const void *b)
{
	uint64_t left = (*(Corpoclaw__RecentVerdict *const *)a)->time_ns;
	uint64_t right = (*(Corpoclaw__RecentVerdict *const *)b)->time_ns;

	return (left < right) - (left > right);
}

/* It borrows from the wards. */
static void gather(const struct daemon *daemon, const struct client *client,
                   const Corpoclaw__TopRequest *request, Corpoclaw__Overview *out)
{
	uint64_t now = clock_ns(CLOCK_MONOTONIC);
	const struct ward *ward;

	TAILQ_FOREACH(ward, &daemon->wards, link)
		if (shows_ward(client, request, ward))
			add_ward(out, ward);
	for (size_t i = 0; i < KILLED_KEPT; i++) {
		const struct killed_sandbox *killed = &daemon->overview.killed[i];

		if (killed->report && killed->report->n_verdicts &&
		    now - killed->heard_ns < KILLED_SHOWN_NS &&
		    is_shown(client, request, killed->owner, killed->report->verdicts[0]->sandbox))
			add_verdicts(out, killed->report);
	}
	if (out->n_verdicts)
		qsort((void *)out->verdicts, out->n_verdicts, sizeof(*out->verdicts), newest_first);
	out->n_verdicts = MIN(out->n_verdicts, VERDICTS_SHOWN);
}

void overview_serve(struct daemon *daemon, struct client *client,
                    const Corpoclaw__TopRequest *request)
{
	Corpoclaw__Overview overview = CORPOCLAW__OVERVIEW__INIT;
	Corpoclaw__Reply reply = CORPOCLAW__REPLY__INIT;
	uint64_t now = clock_ns(CLOCK_MONOTONIC);
	struct ward *ward;

	TAILQ_FOREACH(ward, &daemon->wards, link) {
		if (!shows_ward(client, request, ward))
			continue;
		if (request->refresh)
			ask(daemon, ward, now);
		overview.awaited +=
			ward->look.unanswered && now - ward->look.asked_ns < PATIENCE_NS;
	}
	if (!overview.awaited || request->impatient)
		gather(daemon, client, request, &overview);
	reply.type_case = CORPOCLAW__REPLY__TYPE_OVERVIEW;
	reply.overview = &overview;
	client_answer(daemon, client, &reply);

	for (size_t i = 0; i < overview.n_sandboxes; i++) {
		free(overview.sandboxes[i]->info);
		free(overview.sandboxes[i]);
	}
	free((void *)overview.sandboxes);
	free((void *)overview.verdicts);
}
