/* SPDX-License-Identifier: Apache-2.0 */
/*
 * The work is done by a child, so that a signal can end it anywhere. This process only makes the
 * draft, and then publishes or removes it.
 */
#include "agent/template/build.h"

#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "agent/api/client.h"
#include "agent/image/protocol.h"
#include "agent/template/layout.h"
#include "agent/template/manifest.h"
#include "agent/template/store.h"
#include "base/alloc.h"
#include "base/child.h"
#include "base/file.h"
#include "evidence/hash.h"

/* Shared with the child. */
struct outcome {
	int result;
	struct error err;
};

int template_log_action(const char *state_dir, Corpoclaw__TemplateRequest *action,
                        struct error *err)
{
	_cleanup_(channel_close) struct channel channel = CHANNEL_INIT;
	Corpoclaw__Request call = CORPOCLAW__REQUEST__INIT;
	_cleanup_message_ Corpoclaw__Reply *reply = NULL;

	call.type_case = CORPOCLAW__REQUEST__TYPE_TEMPLATE;
	call.template_ = action;
	return client_call(state_dir, CLIENT_START, &call, &channel, &reply, err);
}

static sigset_t awaited_signals(void)
{
	static const int endings[] = { SIGINT, SIGTERM, SIGHUP, SIGQUIT };
	struct sigaction action;
	sigset_t signals;

	sigemptyset(&signals);
	sigaddset(&signals, SIGCHLD);
	for (size_t i = 0; i < ARRAY_SIZE(endings); i++)
		if (sigaction(endings[i], NULL, &action) == 0 && action.sa_handler != SIG_IGN)
			sigaddset(&signals, endings[i]);
	return signals;
}

static _Noreturn void work(const struct build_plan *plan, const struct held_folder *draft,
                           pid_t parent, struct outcome *outcome)
{
	int nothing = open("/dev/null", O_RDONLY | O_CLOEXEC);

	/* Standard output is for the result, so a warm-up's goes with the progress. */
	if (setsid() < 0 || prctl(PR_SET_PDEATHSIG, SIGKILL) < 0 || getppid() != parent ||
	    nothing < 0 || dup2(nothing, STDIN_FILENO) < 0 ||
	    dup2(STDERR_FILENO, STDOUT_FILENO) < 0)
		_exit(EXIT_FAILURE);
	child_unblock_signals();
	outcome->result = draft_fill(plan, draft->path, draft->fd, &outcome->err);
	_exit(EXIT_SUCCESS);
}

/* The signal that came first, unless the child ended before any. Either way the child is gone. */
static int await(pid_t child, const sigset_t *signals)
{
	int number;

	do
		number = sigwaitinfo(signals, NULL);
	while (number < 0 || (number == SIGCHLD && !waitpid(child, NULL, WNOHANG)));
	if (number == SIGCHLD)
		return 0;
	kill(child, SIGKILL);
	kill(-child, SIGKILL);
	waitpid(child, NULL, 0);
	return number;
}

static int fill(const struct build_plan *plan, const struct held_folder *draft,
                const sigset_t *signals, int *ended_by, struct error *err)
{
	struct outcome *outcome = mmap(NULL, sizeof(*outcome), PROT_READ | PROT_WRITE,
	                               MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	pid_t parent = getpid(), child;
	int r;

	if (outcome == MAP_FAILED)
		return error_errno(err, errno, "cannot start the build");
	outcome->result = error_set(&outcome->err, EIO, "the build's process died");
	child = fork();
	if (child == 0)
		work(plan, draft, parent, outcome);
	if (child > 0)
		*ended_by = await(child, signals);
	r = *ended_by ? -EINTR : outcome->result;
	*err = outcome->err;
	munmap(outcome, sizeof(*outcome));
	return r;
}

static int publish(const struct build_plan *plan, struct held_folder *draft, char **digest,
                   struct error *err)
{
	Corpoclaw__TemplateRequest action = CORPOCLAW__TEMPLATE_REQUEST__INIT;
	_cleanup_buffer_ struct buffer manifest = {};
	int r = file_read(draft->fd, FILE_MANIFEST, MANIFEST_SIZE_MAX, &manifest);
	struct hash hash;

	if (r < 0)
		return error_errno(err, r, "cannot read " FILE_MANIFEST);
	hash = hash_of_bytes(manifest.data, manifest.size);
	*digest = xasprintf(DIGEST_PREFIX "%s", hash_hex(&hash).text);
	action.name = (char *)plan->name;
	action.digest = *digest;
	action.allowed_secrets = plan->allowed_secrets.items;
	action.n_allowed_secrets = plan->allowed_secrets.count;
	return template_log_action(plan->state_dir, &action, err)
	               ?: store_publish(plan->state_dir, plan->name, draft, digest_hex(*digest),
	                                err);
}

int template_build(const struct build_plan *plan, char **digest, struct error *err)
{
	_cleanup_(folder_release) struct held_folder draft = HELD_FOLDER_INIT;
	char scratch[] = "/tmp/corpoclaw-warm-up-XXXXXX";
	sigset_t signals = awaited_signals(), before;
	struct build_plan whole = *plan;
	int ended_by = 0, r;

	signal(SIGCHLD, SIG_DFL);
	signal(SIGPIPE, SIG_IGN);
	sigprocmask(SIG_BLOCK, &signals, &before);
	r = store_begin_draft(plan->state_dir, plan->name, &draft, err);
	if (!r && !whole.workspace && !(whole.workspace = mkdtemp(scratch)))
		r = error_errno(err, errno, "cannot make %s", scratch);
	r = r ?: fill(&whole, &draft, &signals, &ended_by, err) ?: publish(plan, &draft, digest, err);

	if (whole.workspace == scratch)
		rmdir(scratch);
	/* Not left to the sweep: a supervisor that is still ending may hold it. */
	if (r < 0 && draft.path)
		file_remove_tree(AT_FDCWD, draft.path);
	folder_release(&draft);
	store_sweep(plan->state_dir);
	if (ended_by) {
		fprintf(stderr, "%scorpoclaw: interrupted; no template has changed\n",
		        isatty(STDERR_FILENO) ? "\n" : "");
		raise(ended_by);
	}
	sigprocmask(SIG_SETMASK, &before, NULL);
	return r;
}
