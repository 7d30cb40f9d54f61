/* SPDX-License-Identifier: Apache-2.0 */
/* Choosing what to watch, and by which means. */
#include <sys/epoll.h>
#include <sys/timerfd.h>

#include "agent/sandbox/supervisor.h"
#include "base/text.h"
#include "policy-compiler/taint.h"

#define UNSERVED "the host does not see which files this runtime opens"

static bool wants(const struct supervisor *supervisor, enum detector detector)
{
	return detect_wants(&supervisor->policy->detect, detector);
}

static bool labels_files(const struct policy *policy)
{
	const struct policy_taint *taint = policy->detect.taint;

	return taint && (taint->private_files.count || taint->untrusted_files.count);
}

/* Whether the sandbox's files are opened by a process in its cgroup. */
static bool opens_are_seen(const struct supervisor *supervisor)
{
	return supervisor_sees_calls(supervisor) ||
	       (supervisor_has_sensor(supervisor) &&
	        !(supervisor->plugin->flags & CORPOCLAW_IS_HOSTED_MACHINE));
}

static int add_rules(struct supervisor *supervisor, const struct path_rules *rules,
                     enum file_watch watch)
{
	const char *const homes[] = { supervisor->account->home, supervisor->account->real_home,
		                      supervisor->request->home, NULL };
	int r = 0;

	for (size_t i = 0; !r && i < rules->count; i++) {
		_cleanup_(strings_free) struct strings paths = {};

		file_rules_expand_one(&rules->rules[i], &supervisor->user, homes,
		                      supervisor->workspace_options.path, &paths);
		for (size_t j = 0; !r && j < paths.count; j++)
			r = watched_add(&supervisor->watching.watched, paths.items[j], watch,
			                &rules->rules[i]);
	}
	return r;
}

static int add_paths(struct supervisor *supervisor)
{
	const struct policy_taint *taint = supervisor->policy->detect.taint;
	const struct honeytokens *honeytokens = &supervisor->honeytokens;
	struct watched *watched = &supervisor->watching.watched;
	int r = 0;

	if (taint)
		r = add_rules(supervisor, &taint->private_files, WATCH_PRIVATE)
		            ?: add_rules(supervisor, &taint->untrusted_files, WATCH_UNTRUSTED);
	for (size_t i = 0; !r && i < honeytokens->count; i++)
		if (honeytokens->items[i].path)
			r = watched_add(watched, honeytokens->items[i].path, WATCH_PLANTED,
			                honeytokens->items[i].rule);
	if (r < 0 || !wants(supervisor, DETECTOR_CREDENTIAL_SWEEP))
		return r;
	if (strcmp(supervisor->account->home, "/") != 0)
		r = watched_add(watched, supervisor->account->home, WATCH_CREDENTIAL, NULL);
	return r ?: watched_add(watched, watched->workspace, WATCH_CREDENTIAL, NULL);
}

/* A template's root disk is the guest's own, and the host never sees what is read from it. */
static int check_reach(const struct supervisor *supervisor, struct error *err)
{
	const struct watched *watched = &supervisor->watching.watched;
	bool has_disk =
		supervisor_is_machine(supervisor) && supervisor->machine.description.root_disk;

	for (size_t i = 0; i < watched->path_count; i++) {
		const struct watched_path *entry = &watched->paths[i];
		const struct path_rule *rule = entry->rule;
		bool served = !has_disk;

		if (!(entry->watch & LABELS_BOTH))
			continue;
		for (size_t j = 0; !served && j < supervisor->rootfs.mount_count; j++)
			served = text_path_below(entry->path, supervisor->rootfs.mounts[j]->target);
		if (!opens_are_seen(supervisor) || (!served && *rule->path != '~'))
			return error_set(err, EOPNOTSUPP, "%s:%u:%u: %s cannot be watched: %s",
			                 rule->place.file, rule->place.line, rule->place.column,
			                 rule->path,
			                 served ? UNSERVED
			                        : "with a root disk, only the workspace, the home "
			                          "and the temporary folders can");
	}
	return 0;
}

static int prepare_opens(struct supervisor *supervisor, struct error *err)
{
	struct watching *watching = &supervisor->watching;
	struct watched *watched = &watching->watched;
	int r = watched_open(watched, &supervisor->rootfs, supervisor->workspace_options.path) ?:
	        add_paths(supervisor) ?: watched_survey(watched);

	if (r < 0)
		return error_errno(err, r, "cannot find the files to watch");
	r = check_reach(supervisor, err);
	if (r < 0 || !opens_are_seen(supervisor))
		return r;
	watching->hooked =
		supervisor_sees_calls(supervisor) && enforcer_has_lsm(supervisor->slot.enforcer);
	if (watching->hooked && (r = watched_mark(watched, supervisor->slot.enforcer, err)) < 0)
		return r;
	if (!watching->hooked || wants(supervisor, DETECTOR_CREDENTIAL_SWEEP))
		r = opens_open(&watching->opens);
	return r < 0 ? error_errno(err, r, "cannot watch files with fanotify") : 0;
}

static void prepare_deletions(struct supervisor *supervisor)
{
	struct watching *watching = &supervisor->watching;
	int root = open(workspace_source(supervisor->workspace), O_PATH | O_DIRECTORY | O_CLOEXEC);
	int r = root < 0 ? -errno : deletions_open(&watching->deletions, root);

	if (!r &&
	    (watching->timer_fd = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK)) < 0)
		r = -errno;
	if (r < 0) {
		error_format(&watching->no_deletions, -r, "deletions cannot be seen with inotify");
		deletions_close(&watching->deletions);
	}
}

static int gather_sources(struct watching *watching)
{
	const int sources[] = { watching->opens.fd, watching->deletions.fd, watching->timer_fd };

	for (size_t i = 0; i < ARRAY_SIZE(sources); i++) {
		struct epoll_event wanted = { .events = EPOLLIN };

		if (sources[i] < 0)
			continue;
		if (watching->poll_fd < 0)
			watching->poll_fd = epoll_create1(EPOLL_CLOEXEC);
		if (watching->poll_fd < 0 ||
		    epoll_ctl(watching->poll_fd, EPOLL_CTL_ADD, sources[i], &wanted) < 0)
			return -errno;
	}
	return 0;
}

int watching_prepare(struct supervisor *supervisor, struct error *err)
{
	int r = 0;

	if (labels_files(supervisor->policy) || supervisor->honeytokens.planted_files ||
	    wants(supervisor, DETECTOR_CREDENTIAL_SWEEP))
		r = prepare_opens(supervisor, err);
	if (r < 0)
		return r;
	if (wants(supervisor, DETECTOR_MASS_DELETION))
		prepare_deletions(supervisor);
	r = gather_sources(&supervisor->watching);
	return r < 0 ? error_errno(err, r, "cannot watch the sandbox's files") : 0;
}

static void name_opens(struct supervisor *supervisor, const char *rule, bool hooked)
{
	_cleanup_buffer_ struct buffer limitation = {};
	const char *mechanism = hooked ? "bpf-lsm" : "fanotify";

	if (!opens_are_seen(supervisor)) {
		supervisor_notice(supervisor, "%s: " UNSERVED, rule);
		return supervisor_add_mechanism(supervisor, rule, "none", UNSERVED);
	}
	if (!hooked)
		buffer_printf(&limitation, "an open waits for the supervisor%s",
		              supervisor_sees_calls(supervisor)
		                      ? ""
		                      : ", which cannot name the process in the sandbox");
	if (supervisor->watching.watched.overflowed)
		buffer_printf(&limitation,
		              "%sthere are too many files to follow each through renames and links",
		              limitation.size ? "; " : "");
	supervisor_add_mechanism(supervisor, rule, mechanism, limitation.data);
}

static void name_deletions(struct supervisor *supervisor)
{
	const struct watching *watching = &supervisor->watching;
	const char *limitation = NULL;

	if (supervisor->policy->live_workspace)
		limitation = "in a live workspace the host's own deletions count too";
	if (watching->deletions.overflowed)
		limitation = "the workspace is too large, and only part of it is watched";
	if (*watching->no_deletions.message)
		limitation = watching->no_deletions.message;
	supervisor_add_mechanism(supervisor, "log.deletions",
	                         watching->deletions.fd < 0 ? "none" : "inotify", limitation);
	if (limitation)
		supervisor_notice(supervisor, "detect.mass_deletion: %s", limitation);
}

static void name_labelled_flows(struct supervisor *supervisor)
{
	if (supervisor->policy->labelled_count)
		supervisor_add_mechanism(supervisor, "egress.labels",
		                         supervisor->slot.enforcer->attachment, NULL);
}

int watching_start(struct supervisor *supervisor, struct error *err)
{
	struct watching *watching = &supervisor->watching;
	int r = watching->opens.fd < 0 ? 0
	                               : opens_mark(&watching->opens, &watching->watched,
	                                            supervisor->slot.cgroup.paths[CGROUP_UNIFIED]);

	/* With the runtime gone nothing will run, and the plugin says why. */
	if (r < 0 && r != -ESRCH)
		return error_errno(err, r, "cannot watch the sandbox's mounts with fanotify");
	if (labels_files(supervisor->policy))
		name_opens(supervisor, "detect.taint", watching->hooked);
	name_labelled_flows(supervisor);
	if (supervisor->honeytokens.planted_files)
		name_opens(supervisor, "detect.honeytokens.on_open", watching->hooked);
	if (wants(supervisor, DETECTOR_CREDENTIAL_SWEEP))
		name_opens(supervisor, "log.credential_files", false);
	if (wants(supervisor, DETECTOR_MASS_DELETION))
		name_deletions(supervisor);
	return 0;
}

int watching_settle_for_pod(struct supervisor *supervisor, struct error *err)
{
	const struct policy_detect *detect = &supervisor->policy->detect;

	if (labels_files(supervisor->policy) || detect->honeytokens)
		return error_set(err, EOPNOTSUPP, "%s cannot be held in a pod",
		                 detect->honeytokens ? "detect.honeytokens"
		                                     : "a path in detect.taint");
	name_labelled_flows(supervisor);
	return taint_arm(supervisor, err);
}
