/* SPDX-License-Identifier: Apache-2.0 */
/* What holds each rule in this sandbox on this host, for the log and the user. */
#include "agent/sandbox/mechanisms.h"
#include "base/alloc.h"
#include "base/text.h"

#define PRIVILEGE_WARNING                                                                        \
	"the command is its guest's root, so the rules and events inside the guest are only as " \
	"good as the guest's word"

static Corpoclaw__Mechanism *find(const struct supervisor *supervisor, const char *rule)
{
	for (size_t i = 0; i < supervisor->mechanism_count; i++)
		if (!strcmp(supervisor->mechanisms[i]->rule, rule))
			return supervisor->mechanisms[i];
	return NULL;
}

/* A second report on a rule replaces the first. */
void supervisor_add_mechanism(void *context, const char *rule, const char *mechanism,
                              const char *limitation)
{
	struct supervisor *supervisor = context;
	Corpoclaw__Mechanism entry = CORPOCLAW__MECHANISM__INIT;
	size_t at = 0;

	entry.rule = (char *)rule;
	entry.mechanism = (char *)mechanism;
	entry.limitation = (char *)(limitation ?: "");
	while (at < supervisor->mechanism_count &&
	       strcmp(supervisor->mechanisms[at]->rule, rule) != 0)
		at++;
	if (at == supervisor->mechanism_count)
		*ARRAY_PUSH(supervisor->mechanisms, supervisor->mechanism_count) = NULL;
	message_free(supervisor->mechanisms[at]);
	supervisor->mechanisms[at] = message_copy(&entry.base);
}

bool mechanisms_have_landlock(const struct supervisor *supervisor)
{
	const Corpoclaw__Mechanism *landlock = find(supervisor, "files.landlock");

	return landlock && !*landlock->limitation;
}

void supervisor_add_asked_mechanism(struct supervisor *supervisor, const char *rule,
                                    const char *mechanism, const char *limitation)
{
	supervisor_add_mechanism(supervisor, rule, mechanism, limitation);
	if (limitation)
		supervisor_notice(supervisor, "%s is held by %s: %s", rule, mechanism, limitation);
}

void supervisor_add_detours(struct supervisor *supervisor)
{
	_cleanup_buffer_ struct buffer detours = {};
	_cleanup_free_ char *escaped = NULL;

	if (!policy_door_rule(supervisor->policy, DOOR_HTTPS))
		return;
	policy_describe_detours(supervisor->policy, &detours);
	escaped = detours.size ? text_escaped(detours.data) : NULL;
	supervisor_add_asked_mechanism(supervisor, "egress.broker_only",
	                               supervisor->slot.enforcer->attachment, escaped);
}

void supervisor_add_egress_mechanism(struct supervisor *supervisor)
{
	const struct enforcer *enforcer = supervisor->slot.enforcer;
	_cleanup_buffer_ struct buffer limitation = {};

	if (supervisor->policy->settings.egress_action == ACTION_AUDIT)
		buffer_printf(&limitation,
		              "audit mode lets traffic out to any public address, listed or not");
	/* Where they do not load, neither does the filter's look at an offloaded checksum. */
	if (!enforcer->has_tracepoints)
		buffer_printf(&limitation,
		              "%swithout BPF tracepoint programs, a raw frame can have two of its "
		              "bytes changed after the check",
		              limitation.size ? "; " : "");
	supervisor_add_asked_mechanism(supervisor, "egress", enforcer->attachment, limitation.data);
	supervisor_add_detours(supervisor);
}

void mechanisms_add_in_guest(struct supervisor *supervisor, const char *rule, const char *mechanism,
                             const char *host)
{
	_cleanup_free_ char *limitation = NULL;

	if (supervisor->spec.privileged)
		limitation = xasprintf("the guest's root can switch it off%s%s", host ? "; " : "",
		                       host ?: "");
	supervisor_add_mechanism(supervisor, rule, mechanism, limitation);
}

static void add_machine_calls(struct supervisor *supervisor)
{
	mechanisms_add_in_guest(supervisor, "log.exec", "guest-tracepoint", NULL);
	if (supervisor->spec.privileged)
		mechanisms_add_in_guest(supervisor, "kernel.modules", "guest-lsm", NULL);
	else
		supervisor_add_mechanism(supervisor, "kernel.modules", "guest-lsm+seccomp",
		                         supervisor->policy->modules_action == ACTION_KILL
		                                 ? NULL
		                                 : "a module call fails, but is not logged");
	if (supervisor->spec.privileged)
		supervisor_add_mechanism(supervisor, "kernel.privileged", "vm", PRIVILEGE_WARNING);
	/* A warm-up has it unasked. */
	if (supervisor->policy->privileged)
		supervisor_notice(supervisor, "kernel.privileged: " PRIVILEGE_WARNING);
}

static void add_guest_calls(struct supervisor *supervisor)
{
	supervisor_add_mechanism(supervisor, "log.exec", "guest-sensor",
	                         "an exec whose arguments and environment are not UTF-8, or are "
	                         "very large, is only counted");
	supervisor_add_mechanism(
		supervisor, "kernel.modules", "guest-sensor",
		supervisor->policy->modules_action == ACTION_KILL
			? "the call fails, and the kill lands only after it has returned"
			: NULL);
}

static void add_host_calls(struct supervisor *supervisor)
{
	const Corpoclaw__Mechanism *modules = find(supervisor, "kernel.modules");
	bool traced = supervisor->slot.enforcer->has_tracepoints;
	const char *limitation = NULL;

	if (!supervisor_sees_calls(supervisor)) {
		supervisor_add_mechanism(
			supervisor, "log.exec", "none",
			"the host does not see the programs that this runtime starts");
		return;
	}
	supervisor_add_mechanism(supervisor, "log.exec", traced ? "tracepoint" : "none",
	                         traced ? NULL : "the kernel refuses BPF tracepoint programs");

	/* What follows builds on the plugin's filter, so without one its own word stands. */
	if (!modules || strcmp(modules->mechanism, "seccomp") != 0)
		return;
	if (supervisor->policy->modules_action != ACTION_KILL)
		limitation = "a module call fails, but is not logged";
	else if (!traced)
		limitation =
			"a module call kills its caller but not the sandbox, and is not logged";
	else if (!supervisor_has_lsm(supervisor))
		limitation = "without BPF LSM, autoload is narrowed by seccomp but not denied";
	supervisor_add_mechanism(supervisor, "kernel.modules",
	                         supervisor_has_lsm(supervisor) ? "bpf-lsm+seccomp" : "seccomp",
	                         limitation);
}

/* Kata drops a container's limit on processes, and the kernel's own spares user 0. */
static void add_hosted_limits(struct supervisor *supervisor)
{
	const struct policy_limits *limits = &supervisor->policy->limits;
	const char *unbound = supervisor->user.uid
	                              ? NULL
	                              : "the command is user 0, whom it does not bind; only the "
	                                "guest's own processes can run out";

	if (limits->millicpus)
		supervisor_add_mechanism(supervisor, "limits.cpus", "guest-cgroup", NULL);
	if (limits->memory_bytes)
		supervisor_add_mechanism(supervisor, "limits.memory", "guest-cgroup", NULL);
	if (limits->pids)
		supervisor_add_asked_mechanism(supervisor, "limits.pids", "guest-rlimit", unbound);
	else if (supervisor->pids_limit)
		supervisor_add_mechanism(supervisor, "limits.pids", "guest-rlimit", unbound);
}

static void add_limits(struct supervisor *supervisor)
{
	const struct policy_limits *limits = &supervisor->policy->limits;
	bool in_machine = supervisor_is_machine(supervisor);

	if (limits->millicpus)
		supervisor_add_mechanism(supervisor, "limits.cpus", "cgroup", NULL);
	if (limits->memory_bytes && in_machine)
		mechanisms_add_in_guest(supervisor, "limits.memory", "guest-cgroup+cgroup",
		                        "the host still holds it to the machine's memory");
	else if (limits->memory_bytes)
		supervisor_add_mechanism(supervisor, "limits.memory", "cgroup", NULL);
	if (supervisor->pids_limit && in_machine)
		mechanisms_add_in_guest(supervisor, "limits.pids", "guest-cgroup", NULL);
	else if (supervisor->pids_limit)
		supervisor_add_mechanism(supervisor, "limits.pids", "cgroup+rlimit", NULL);
	if (limits->disk_bytes && supervisor->policy->live_workspace)
		supervisor_add_asked_mechanism(
			supervisor, "limits.disk", "loop-device",
			"it covers the home and temporary folders, but not a live workspace");
	else
		supervisor_add_mechanism(supervisor, "limits.disk", "loop-device", NULL);
	if (limits->time_ms)
		supervisor_add_mechanism(supervisor, "limits.time", "supervisor", NULL);
}

/* A guest's hooks count for as long as the command has no right to take them off. */
static const char *why_no_lsm(const struct supervisor *supervisor)
{
	if (supervisor_is_machine(supervisor))
		return supervisor->policy->privileged
		               ? "under kernel.privileged the command can switch its guest's off"
		               : NULL;
	if (!supervisor_sees_calls(supervisor))
		return "the host's hooks do not see inside this runtime";
	return supervisor_has_lsm(supervisor)
	               ? NULL
	               : "this host lacks it; `corpoclaw doctor` says how to get it";
}

int supervisor_settle_mechanisms(struct supervisor *supervisor, struct error *err)
{
	const struct policy *policy = supervisor->policy;

	if ((policy->requirements & REQUIRE_BPF_LSM) && why_no_lsm(supervisor))
		return error_set(err, EOPNOTSUPP, "the policy requires bpf-lsm, and %s",
		                 why_no_lsm(supervisor));
	if ((policy->requirements & REQUIRE_LANDLOCK) && !mechanisms_have_landlock(supervisor))
		return error_set(err, EOPNOTSUPP,
		                 "the policy requires landlock, which %s does not get on this host",
		                 supervisor->plugin->name);

	supervisor_add_egress_mechanism(supervisor);
	if (supervisor_is_sealed(supervisor)) {
		confidential_add_mechanisms(supervisor);
		return 0;
	}
	mechanisms_add_path_rules(supervisor);
	if (supervisor_has_guest_sensor(supervisor))
		add_machine_calls(supervisor);
	else if (supervisor_has_sensor(supervisor))
		add_guest_calls(supervisor);
	else
		add_host_calls(supervisor);
	add_limits(supervisor);
	if (supervisor_is_hosted_machine(supervisor))
		add_hosted_limits(supervisor);
	return 0;
}
