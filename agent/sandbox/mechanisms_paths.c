/* SPDX-License-Identifier: Apache-2.0 */
/* What holds the rules on files and programs. */
#include "agent/sandbox/mechanisms.h"
#include "base/alloc.h"

/* The guest knows a denied file by its path. The file server knows it by its other names. */
static const char *weakness_of_links(const struct supervisor *supervisor, const char *rule)
{
	if (supervisor->files.watch_fd < 0)
		return "an attempt by another hard link fails, but is neither logged nor killed";
	if (!strcmp(rule, "exec.deny") && supervisor->policy->exec_action == ACTION_KILL)
		return "an attempt by another hard link fails and is logged, but is not killed";
	return NULL;
}

static void add_guest_denial(struct supervisor *supervisor, const char *rule)
{
	if (supervisor->spec.privileged)
		mechanisms_add_in_guest(
			supervisor, rule, "guest-lsm+mask",
			"the host's files that were there at the start stay masked");
	else
		supervisor_add_asked_mechanism(supervisor, rule, "guest-lsm+mask",
		                               weakness_of_links(supervisor, rule));
}

static void add_denial(struct supervisor *supervisor, const char *rule)
{
	const char *watch = "", *limitation = "the path is out of reach, but an attempt on it is "
					      "neither logged nor killed";
	_cleanup_free_ char *mechanism = NULL;

	if (supervisor_has_guest_sensor(supervisor))
		return add_guest_denial(supervisor, rule);
	if (supervisor_has_lsm(supervisor)) {
		watch = "bpf-lsm+";
		limitation = NULL;
	} else if (supervisor_has_sensor(supervisor)) {
		watch = "guest-sensor+";
		limitation = "the path is out of reach, but a kill lands only after the failed "
			     "call has returned, and a disguised attempt can fail unseen";
	} else if (supervisor->files.watch_fd >= 0 && supervisor_is_hosted_machine(supervisor)) {
		watch = "fanotify+";
		limitation = !strcmp(rule, "exec.deny")
		                     ? "the program is out of reach, and an attempt on it is "
		                       "logged but not killed"
		                     : "a later file is not covered, and the event names the file "
		                       "server, not the guest's process";
	} else if (supervisor->files.watch_fd >= 0) {
		watch = "fanotify+";
		limitation = "without BPF LSM the path is guarded and not the file, and the "
			     "verdict comes from user space";
	}
	mechanism = xasprintf("%smask%s", watch,
	                      mechanisms_have_landlock(supervisor) ? "+landlock" : "");
	supervisor_add_asked_mechanism(supervisor, rule, mechanism, limitation);
}

static void add_read_only(struct supervisor *supervisor)
{
	const char *rule = "files.read_only";

	if (supervisor_has_lsm(supervisor))
		supervisor_add_mechanism(supervisor, rule, "bpf-lsm+mount", NULL);
	else if (supervisor_has_guest_sensor(supervisor))
		mechanisms_add_in_guest(
			supervisor, rule, "guest-lsm+mount",
			"the host's files that were there at the start stay read-only");
	else if (supervisor->policy->live_workspace)
		supervisor_add_asked_mechanism(
			supervisor, rule, "mount",
			"a path that is missing at the start, or that the host replaces, "
			"can be written");
	else
		supervisor_add_mechanism(supervisor, rule, "mount",
		                         "a path that is missing at the start can be made, but is "
		                         "never written back");
}

static void add_allowed_programs(struct supervisor *supervisor)
{
	if (supervisor_has_lsm(supervisor))
		supervisor_add_mechanism(supervisor, "exec.allow", "bpf-lsm", NULL);
	else if (supervisor_has_guest_sensor(supervisor))
		mechanisms_add_in_guest(supervisor, "exec.allow", "guest-lsm", NULL);
	else
		supervisor_add_asked_mechanism(
			supervisor, "exec.allow", "mount",
			"without BPF LSM a refusal is neither logged nor killed, and a "
			"program in a memfd or a library folder still runs");
}

void mechanisms_add_path_rules(struct supervisor *supervisor)
{
	const struct policy *policy = supervisor->policy;

	if (policy->denied_files.count)
		add_denial(supervisor, "files.deny");
	if (policy->denied_programs.count)
		add_denial(supervisor, "exec.deny");
	if (policy->read_only_files.count)
		add_read_only(supervisor);
	if (policy->allowed_programs.count)
		add_allowed_programs(supervisor);
}
