/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/kept/carry.h"

#include <sys/statvfs.h>

#include "agent/kept/locker.h"
#include "agent/sandbox/supervisor.h"
#include "agent/workspace/tree.h"
#include "base/alloc.h"
#include "base/json.h"
#include "base/text.h"
#include "policy-compiler/state.h"
#include "policy-compiler/taint.h"

#define DISK_RESERVE (UINT64_C(256) << 20) /* left for the log */
#define LOGIN_WARNING                                                                            \
	"%s is a real login: a sandbox with this state can read it, and send it to any allowed " \
	"host"

struct carried {
	const struct policy *policy;
	const struct policy_state *state; /* NULL if it is not carried */
	struct locker_key key;
	struct archive_survey at_start;
	char *kept_by; /* the sandbox that left what was restored, or NULL */
	bool had_login;
};

/* A mask's mount point and a honeytoken are ours, and are made anew for each run. */
static bool wants(const void *context, const char *relative, bool is_folder)
{
	const struct carried *carried = context;
	const struct policy_honeytokens *honeytokens = carried->policy->detect.honeytokens;
	const struct path_rules *paths = &carried->state->paths;
	_cleanup_free_ char *path = path_join("~", relative);

	if (path_rules_hold(&carried->policy->denied_files, path) ||
	    (honeytokens && path_rules_hold(&honeytokens->files, path)))
		return false;
	for (size_t i = 0; is_folder && i < paths->count; i++)
		if (text_path_below(paths->rules[i].path, path))
			return true;
	return path_rules_hold(paths, path);
}

static struct archive_scope scope_of(const struct carried *carried, int home)
{
	return (struct archive_scope){ home, wants, carried, carried->state->bytes };
}

static int open_home(const struct supervisor *supervisor)
{
	_cleanup_free_ char *path = path_join(layer_scratch(supervisor->slot.layer), ROOTFS_HOME);
	int fd;

	mkdir(path, 0700);
	fd = open(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
	return fd < 0 ? -errno : fd;
}

/* What root runs in the name of another user is not for the account to see. */
static int open_locker(const struct supervisor *supervisor)
{
	bool own = !strcmp(supervisor->info.user, supervisor->account->name);

	return locker_open(supervisor->slot.plan->state_dir, own ? supervisor->user.uid : 0);
}

static const char *find_login(const struct policy_state *state, int home)
{
	for (size_t i = 0; i < state->logins.count; i++) {
		const char *path = state->logins.rules[i].path;
		struct stat status;

		if (tree_stat(home, text_path_below(path, "~"), &status) == 0 &&
		    !S_ISLNK(status.st_mode) && status.st_size)
			return path;
	}
	return NULL;
}

static const char *explain(int error)
{
	if (error == -EFBIG)
		return "it is over its `size`, or has more than 100,000 files";
	if (error == -EPROTONOSUPPORT)
		return "another version of CorpoClaw kept it";
	return error == -EBADMSG ? "its file is damaged" : strerror(-error);
}

/* The caller frees *kept_by. */
static int take(int locker, const struct locker_key *key, char **kept_by)
{
	_cleanup_free_ char *file = locker_file_name(key);
	json_auto_t *label = NULL;
	struct stat status;
	int fd = locker_take(locker, file, &status, &label);

	if (fd >= 0)
		*kept_by = xstrdup(json_member_text(label, "sandbox"));
	return fd;
}

static int restore(struct supervisor *supervisor, struct carried *carried, int locker, int home)
{
	const struct archive_scope scope = scope_of(carried, home);
	_cleanup_close_ int fd = take(locker, &carried->key, &carried->kept_by);
	_cleanup_free_ char *rule = xasprintf("state.%s", carried->state->name);
	int r = fd < 0 ? fd : archive_unpack(&scope, fd, slot_workload_id());
	const char *login = find_login(carried->state, home);

	if (r < 0 && fd != -ENOENT)
		return r;
	supervisor_add_mechanism(supervisor, rule, fd < 0 ? "new" : "restored", NULL);
	carried->had_login = login;
	if (login)
		supervisor_notice(supervisor, LOGIN_WARNING, login);
	return 0;
}

static const char *obstacle(const struct supervisor *supervisor, const struct policy_state *state)
{
	const char *home = supervisor->account->home;

	if (supervisor->machine.description.save_to)
		return "a template holds no state";
	if (!rootfs_gives_home(home))
		return "this account has no home";
	for (size_t i = 0; i < state->paths.count; i++) {
		_cleanup_free_ char *path =
			policy_expand_path(state->paths.rules[i].path, home, "");

		if (text_path_below(path, supervisor->workspace_options.path))
			return "it lies in the workspace, where the real files are used";
	}
	return NULL;
}

int carry_state_in(struct supervisor *supervisor, struct error *err)
{
	const struct policy *policy = supervisor->first_policy;
	_cleanup_close_ int locker = -1, home = -1;

	if (!policy->state.count)
		return 0;
	locker = open_locker(supervisor);
	home = open_home(supervisor);
	if (locker < 0 || home < 0)
		return error_errno(err, MIN(locker, home), "cannot open the kept states");
	supervisor->carried = xcalloc(policy->state.count, sizeof(*supervisor->carried));
	for (size_t i = 0; i < policy->state.count; i++) {
		const struct policy_state *state = &policy->state.items[i];
		const char *why_not = obstacle(supervisor, state);
		int r;

		if (why_not) {
			supervisor_notice(supervisor, "the state '%s' is not kept: %s", state->name,
			                  why_not);
			continue;
		}
		supervisor->carried[i] = (struct carried){
			policy, state,
			.key = { state->name, supervisor->info.tenant, supervisor->info.user,
			         supervisor->account->name,
			         state->shared ? "" : supervisor->workspace_options.path }
		};
		r = restore(supervisor, &supervisor->carried[i], locker, home);
		if (r < 0)
			return error_set(err, r,
			                 "cannot restore the state '%s': %s; `corpoclaw state drop "
			                 "%s` starts it afresh",
			                 state->name, explain(r), state->name);
	}
	/* Only now, since states may share the folders above them. */
	for (size_t i = 0; i < policy->state.count; i++) {
		struct carried *carried = &supervisor->carried[i];

		if (carried->state) {
			const struct archive_scope scope = scope_of(carried, home);

			archive_survey(&scope, &carried->at_start);
		}
	}
	return 0;
}

static bool has_room(int locker, uint64_t bytes)
{
	struct statvfs disk;

	return fstatvfs(locker, &disk) == 0 && disk.f_bavail * disk.f_frsize > bytes + DISK_RESERVE;
}

/* Appends what became of it, unless there was nothing to do. Returns whether the user must know. */
static bool keep(struct supervisor *supervisor, const struct carried *carried, struct buffer *out)
{
	_cleanup_close_ int locker = open_locker(supervisor), home = open_home(supervisor),
			    now = -1;
	const struct archive_scope scope = scope_of(carried, home);
	const char *login = carried->had_login ? NULL : find_login(carried->state, home);
	_cleanup_free_ char *kept_by = NULL;
	const char *why_not = NULL;
	struct archive_survey sum = {};
	int r = MIN(MIN(locker, home), 0) ?: archive_survey(&scope, &sum);
	bool overtaken;

	if (!r && !memcmp(sum.fingerprint, carried->at_start.fingerprint, sizeof(sum.fingerprint)))
		return false;
	now = take(locker, &carried->key, &kept_by);
	if (supervisor->ending != ENDING_EXIT)
		why_not = "the command did not end by itself";
	else if (supervisor->slot.enforcer->state->narrowed)
		why_not = "the sandbox was narrowed";
	else if (carried->kept_by && now == -ENOENT)
		why_not = "it was dropped meanwhile";
	else if (!r && !has_room(locker, sum.bytes))
		r = -ENOSPC;
	else if (!r)
		r = locker_put(locker, &carried->key, supervisor->info.sandbox, &scope);
	if (why_not || r < 0) {
		buffer_printf(out, "changes to the state '%s' are not kept: %s", carried->key.name,
		              why_not ?: explain(r));
		return true;
	}
	overtaken = kept_by && strcmp(kept_by, carried->kept_by ?: "") != 0;
	buffer_printf(out, "the state '%s' is kept", carried->key.name);
	if (overtaken)
		buffer_printf(out, ", in place of what sandbox %.32s left meanwhile", kept_by);
	if (login)
		buffer_printf(out, "; " LOGIN_WARNING "; `corpoclaw state drop %s` deletes it",
		              login, carried->key.name);
	return overtaken || login;
}

void carry_state_out(struct supervisor *supervisor, struct buffer *report)
{
	for (size_t i = 0; supervisor->carried && i < supervisor->first_policy->state.count; i++) {
		struct carried *carried = &supervisor->carried[i];
		_cleanup_buffer_ struct buffer raw = {}, text = {};
		bool tell = carried->state && keep(supervisor, carried, &raw);

		free(carried->kept_by);
		if (!raw.size)
			continue;
		text_escape_message(&text, raw.data);
		supervisor_note(supervisor, "state", text.data, "");
		if (tell)
			buffer_printf(report, "%s\n", text.data);
	}
	free(TAKE_PTR(supervisor->carried));
}
