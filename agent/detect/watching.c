/* SPDX-License-Identifier: Apache-2.0 */
/* From opens and deletions to events, labels and findings. */
#include <sys/stat.h>
#include <sys/timerfd.h>

#include "agent/sandbox/decision.h"
#include "base/alloc.h"
#include "base/clock.h"

#define OPENS_AT_ONCE 64
#define LOGGED_PATHS_MAX 4096 /* past these, opens are logged at the rate of refusals */
#define BATCH_NS (50 * NS_PER_MS)

static const struct {
	enum file_watch watch;
	const char *reason, *key;
} kinds[] = {
	{ WATCH_PRIVATE, "private", "detect.taint.private" },
	{ WATCH_UNTRUSTED, "untrusted", "detect.taint.untrusted" },
	{ WATCH_PLANTED, "honeytoken", "detect.honeytokens.files" },
	{ WATCH_CREDENTIAL, "credential", "detect.credential_sweep" },
};

void watched_access_describe(const struct watched_access *access, struct buffer *out)
{
	const struct process_info *process = access->process;

	if (process)
		buffer_printf(out, "%.*s (pid %u)", (int)sizeof(process->name), process->name,
		              process->pid);
	else
		buffer_printf(out, "the sandbox");
	buffer_printf(out, access->moved ? " gave %s a name outside its folder" : " opened %s",
	              *access->path ? access->path : "(a path too long to record)");
}

static void log_file(struct supervisor *supervisor, Corpoclaw__FileAccess file,
                     struct decision *decision, const char *reason)
{
	Corpoclaw__Event event = record_event(&supervisor->info);

	decision_set(decision, ACTION_ALLOW, reason);
	file.decision = &decision->message;
	event.type_case = CORPOCLAW__EVENT__TYPE_FILE;
	event.file = &file;
	supervisor_log(supervisor, &event);
}

static void log_access(struct supervisor *supervisor, const struct watched_access *access,
                       size_t kind)
{
	const struct path_rule *rule =
		watched_rule(&supervisor->watching.watched, kinds[kind].watch, access->path);
	_cleanup_(decision_free) struct decision decision = {};
	Corpoclaw__FileAccess file = CORPOCLAW__FILE_ACCESS__INIT;
	Corpoclaw__Process process;

	if (rule)
		policy_describe_path_rule(kinds[kind].key, rule, &decision.rule);
	else
		buffer_printf(&decision.rule, "%s", kinds[kind].key);
	if (access->process) {
		process = process_message(access->process);
		file.process = &process;
	}
	file.path = message_bytes(access->path);
	file.operation = access->moved ? "change" : "open";
	log_file(supervisor, file, &decision, kinds[kind].reason);
}

/* Each label is logged with the file that brought it, and any other watch once for each path. */
static bool is_news(struct supervisor *supervisor, const char *path, enum file_watch watch)
{
	struct watching *watching = &supervisor->watching;
	int64_t logged = string_map_get(&watching->logged, path, strlen(path));

	if (watch & LABELS_BOTH)
		return true;
	if (logged & watch)
		return false;
	if (watching->logged_count == LOGGED_PATHS_MAX)
		return supervisor_may_log_refusal(supervisor);
	string_map_set(&watching->logged, path, logged | watch);
	watching->logged_count++;
	return true;
}

static void take_access(struct supervisor *supervisor, const struct watched_access *access)
{
	for (size_t i = 0; i < ARRAY_SIZE(kinds); i++) {
		if (!(access->watches & kinds[i].watch) ||
		    !is_news(supervisor, access->path, kinds[i].watch))
			continue;
		log_access(supervisor, access, i);
		if (kinds[i].watch & LABELS_BOTH)
			taint_note_file(supervisor, kinds[i].watch, access);
		else if (kinds[i].watch == WATCH_PLANTED)
			honeytoken_opened(supervisor, access);
	}
}

bool watching_take_report(struct supervisor *supervisor, const struct kernel_report *report)
{
	const struct kernel_event *event = &report->event;

	if (event->type == EVENT_LABELLED_FLOW)
		taint_note_flow(supervisor, report);
	else if (event->type == EVENT_WATCHED_OPEN || event->type == EVENT_WATCHED_MOVE)
		take_access(supervisor,
		            &(struct watched_access){ event->operation, report->text.name,
		                                      event->type == EVENT_WATCHED_MOVE,
		                                      &event->process });
	else
		return false;
	return true;
}

static void judge_open(struct supervisor *supervisor, const struct waiting_open *open)
{
	struct watching *watching = &supervisor->watching;
	struct watched_access access = { .path = open->path };
	bool sees_calls = supervisor_sees_calls(supervisor);
	struct process_info process;
	struct stat status = {};

	if (fstat(open->fd, &status) == 0 && !S_ISREG(status.st_mode))
		return;
	access.watches = watched_find(&watching->watched, open->fd, open->path);
	if (watching->hooked)
		access.watches &= WATCH_CREDENTIAL;
	access.watches &= ~taint_labels_noted(supervisor);
	if (access.watches == WATCH_CREDENTIAL && !status.st_size)
		return;
	if (access.watches &&
	    !opener_may_read(open->thread, !sees_calls && !supervisor_is_machine(supervisor)))
		return;
	/* One that is just being made may yet be moved to a watched path. */
	if (status.st_size)
		opens_forget(&watching->opens, open);
	if (!access.watches)
		return;
	if (sees_calls) {
		process = opener_process(open->thread);
		access.process = &process;
	}
	supervisor_drain_ring(supervisor); /* the exec that led here comes first */
	access.watches &= ~taint_labels_noted(supervisor);
	take_access(supervisor, &access);
}

static void log_deletions(struct supervisor *supervisor)
{
	struct deletions *deletions = &supervisor->watching.deletions;
	_cleanup_(decision_free) struct decision decision = {};
	Corpoclaw__FileAccess file = CORPOCLAW__FILE_ACCESS__INIT;
	ProtobufCBinaryData paths[DELETIONS_SAMPLES_MAX] = {};
	_cleanup_(strings_free) struct strings texts = {};

	if (!deletions->count)
		return;
	for (size_t i = 0; i < deletions->samples.count; i++) {
		strings_add(&texts, xasprintf("%s/%s", supervisor->workspace_options.path,
		                              deletions->samples.items[i]));
		paths[i] = message_bytes(texts.items[i]);
	}
	file.path = paths[0];
	file.more_paths = paths + 1;
	file.n_more_paths = texts.count - 1;
	file.count = deletions->count;
	file.operation = "delete";
	deletions_clear(deletions);
	buffer_printf(&decision.rule, "detect.mass_deletion");
	supervisor_drain_ring(supervisor);
	log_file(supervisor, file, &decision, "deleted");
}

static void serve_deletions(struct supervisor *supervisor)
{
	const struct itimerspec soon = { .it_value.tv_nsec = BATCH_NS };
	struct watching *watching = &supervisor->watching;
	bool pending = watching->deletions.count;
	uint64_t ticks;

	deletions_read(&watching->deletions);
	if (read(watching->timer_fd, &ticks, sizeof(ticks)) > 0)
		log_deletions(supervisor);
	else if (!pending && watching->deletions.count)
		timerfd_settime(watching->timer_fd, 0, &soon, NULL);
}

/* Whatever an open brings on is done before it is answered. */
int watching_serve(struct supervisor *supervisor, struct error *err)
{
	struct watching *watching = &supervisor->watching;
	struct waiting_open open;

	if (watching->deletions.fd >= 0)
		serve_deletions(supervisor);
	for (int i = 0; i < OPENS_AT_ONCE && !opens_next(&watching->opens, &open); i++) {
		int r;

		judge_open(supervisor, &open);
		r = opens_answer(&watching->opens, &open,
		                 !enforcer_violation(supervisor->slot.enforcer));
		if (r < 0)
			return error_errno(err, r, "cannot answer for a watched file");
	}
	return 0;
}

void watching_finish(struct supervisor *supervisor)
{
	struct watching *watching = &supervisor->watching;

	if (supervisor->started &&
	    (supervisor->policy->detect.taint || supervisor->policy->detect.honeytokens)) {
		while (supervisor_drain_ring(supervisor))
			;
		taint_check(supervisor);
	}
	while (deletions_read(&watching->deletions))
		;
	log_deletions(supervisor);
	closep(&watching->poll_fd);
	closep(&watching->timer_fd);
	deletions_close(&watching->deletions);
	opens_close(&watching->opens);
	honeytokens_uproot(supervisor);
	watched_close(&watching->watched);
	string_map_free(&watching->logged);
}
