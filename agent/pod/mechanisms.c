/* SPDX-License-Identifier: Apache-2.0 */
/* What holds each rule in a pod. A rule that nothing holds has the mechanism "none". */
#include "agent/pod/pod.h"
#include "base/alloc.h"

#define UNSEEN "the host does not see inside this runtime"
#define UNLOGGED "a module call fails, but is not killed and may not be logged"
#define OLD_LINKS "a hard link that a file in a denied folder had at the start can be used"
#define POD_SPEC "the pod's specification decides"

static void add(struct supervisor *supervisor, bool wanted, const char *rule, const char *mechanism,
                const char *limitation)
{
	if (wanted)
		supervisor_add_mechanism(supervisor, rule, mechanism, limitation);
}

static int check_requirements(const struct supervisor *supervisor, struct error *err)
{
	const struct policy *policy = supervisor->policy;

	if ((policy->requirements & REQUIRE_BPF_LSM) && !supervisor_has_lsm(supervisor) &&
	    !supervisor->pod->has_sensor)
		return error_set(
			err, EOPNOTSUPP, "the policy requires bpf-lsm, and %s",
			supervisor_sees_calls(supervisor)
				? "this host lacks it; `corpoclaw doctor` says how to get it"
				: UNSEEN);
	if (policy->requirements & REQUIRE_LANDLOCK)
		return error_set(err, EOPNOTSUPP,
		                 "the policy requires landlock, which no pod gets");
	/* Its machine has a network interface that the host never sees. */
	if (supervisor->pod->kind == HANDLER_KATA_REMOTE &&
	    policy->settings.egress_action != ACTION_AUDIT)
		return error_set(err, EOPNOTSUPP,
		                 "a peer pod can leave by its own machine's network, so the host "
		                 "cannot enforce `egress`; it accepts only `on_violation: audit`");
	if (supervisor->pod->kind == HANDLER_KATA_REMOTE && pod_has_path_rules(policy))
		return error_set(err, EOPNOTSUPP,
		                 "the host cannot enforce `files` or `exec` in a peer pod");
	return 0;
}

static void add_paths(struct supervisor *supervisor, const char *mechanism, const char *denial,
                      const char *read_only, const char *programs)
{
	const struct policy *policy = supervisor->policy;

	add(supervisor, policy->denied_files.count, "files.deny", mechanism, denial);
	add(supervisor, policy->denied_programs.count, "exec.deny", mechanism, denial);
	add(supervisor, policy->read_only_files.count, "files.read_only", mechanism, read_only);
	add(supervisor, policy->allowed_programs.count, "exec.allow", mechanism, programs);
}

static void add_host_calls(struct supervisor *supervisor)
{
	bool traced = supervisor->slot.enforcer->has_tracepoints,
	     lsm = supervisor_has_lsm(supervisor);
	bool watched = supervisor->pod->record.parent_id;

	if (lsm)
		add_paths(supervisor, "bpf-lsm", OLD_LINKS, NULL, NULL);
	else
		add_paths(
			supervisor, "mount",
			"without BPF LSM only what a container has at its start is masked, and an "
			"attempt is neither logged nor killed",
			"without BPF LSM a path that is missing at the start, or whose folder is "
			"renamed, can be made",
			"without BPF LSM a refusal is neither logged nor killed, and a program in "
			"a memfd or a library folder still runs");
	add(supervisor, true, "containers", watched ? "hook+tracepoint" : "hook",
	    watched ? NULL : "one that the hook does not announce runs until the agent finds it");
	add(supervisor, true, "log.exec", traced ? "tracepoint" : "none",
	    traced ? NULL : "the kernel refuses BPF tracepoint programs");
	if (traced && supervisor->policy->modules_action == ACTION_KILL)
		add(supervisor, true, "kernel.modules",
		    lsm ? "bpf-lsm+capabilities+tracepoint" : "capabilities+tracepoint",
		    lsm ? NULL : "without BPF LSM, autoload is not denied");
	else
		add(supervisor, true, "kernel.modules",
		    lsm ? "bpf-lsm+capabilities" : "capabilities",
		    lsm ? UNLOGGED : UNLOGGED "; without BPF LSM, autoload is not denied");
	add(supervisor, true, "kernel.socket_families", lsm ? "bpf-lsm" : "none",
	    lsm ? NULL : "without BPF LSM the pod's seccomp profile decides");
}

static void add_guest_calls(struct supervisor *supervisor)
{
	bool privileged = supervisor->policy->privileged;
	const char *forged =
		privileged ? "a privileged container can defeat the sensor unseen" : NULL;

	add_paths(supervisor, "guest-lsm", forged ?: OLD_LINKS, forged, forged);
	add(supervisor, true, "log.exec", "guest-tracepoint", forged);
	add(supervisor, true, "kernel.modules", privileged ? "guest-lsm" : "guest-lsm+capabilities",
	    forged);
	add(supervisor, true, "kernel.socket_families", "guest-lsm", forged);
	add(supervisor, true, "kernel.privileged", privileged ? "vm" : "guest-sensor", forged);
}

static void add_unseen_calls(struct supervisor *supervisor)
{
	static const char *const rules[] = { "log.exec", "kernel.modules",
		                             "kernel.socket_families" };

	add_paths(supervisor, "none", UNSEEN, UNSEEN, UNSEEN);
	for (size_t i = 0; i < ARRAY_SIZE(rules); i++)
		add(supervisor, true, rules[i], "none", UNSEEN);
}

static void add_keys_for_runs(struct supervisor *supervisor)
{
	const struct policy *policy = supervisor->policy;

	add(supervisor, policy->limits.millicpus, "limits.cpus", "none", POD_SPEC);
	add(supervisor, policy->limits.memory_bytes, "limits.memory", "none", POD_SPEC);
	add(supervisor, policy->limits.pids, "limits.pids", "none",
	    "the kubelet's podPidsLimit decides");
	add(supervisor, policy->limits.disk_bytes, "limits.disk", "none", POD_SPEC);
	add(supervisor, policy->toolchains.count, "files.toolchains", "none", POD_SPEC);
	add(supervisor,
	    !supervisor->pod->has_sensor &&
	            (policy->privileged || !supervisor_sees_calls(supervisor)),
	    "kernel.privileged", "none", POD_SPEC);
	add(supervisor, policy->state.count, "state", "none", POD_SPEC);
	add(supervisor, policy->models.count, "models", "none", POD_SPEC);
	add(supervisor, true, "env", "none", POD_SPEC);
	add(supervisor, true, "workspace", "none", "a pod writes to its volumes directly");
}

static void add_confidential(struct supervisor *supervisor)
{
	add(supervisor, supervisor->policy->confidential, "confidential", "kata+key-broker",
	    "this host sees no evidence: the key broker judges it, and logs the verdict");
	add(supervisor, supervisor->pod->host_pulls_images, "confidential.image",
	    "force_guest_pull",
	    "containerd pulls the image on the host as well, so it is no secret there");
}

static void add_kill(struct supervisor *supervisor)
{
	const struct pod *pod = supervisor->pod;
	_cleanup_free_ char *limitation = NULL;

	if (*pod->unasked.message)
		limitation = xasprintf("the runtime does not answer, so its kind and its hook are "
		                       "unconfirmed, and a kill may only cut the pod off: %s",
		                       pod->unasked.message);
	add(supervisor, true, "kill", "cri", limitation);
	add(supervisor, supervisor->policy->limits.time_ms, "limits.time", "supervisor", NULL);
}

int pod_settle_mechanisms(struct supervisor *supervisor, struct error *err)
{
	int r = check_requirements(supervisor, err) ?: watching_settle_for_pod(supervisor, err);

	if (r < 0)
		return r;
	supervisor_add_egress_mechanism(supervisor);
	add(supervisor, supervisor->pod->kind == HANDLER_KATA_REMOTE, "egress",
	    supervisor->slot.enforcer->attachment,
	    "only what a peer pod sends through its tunnel to this host is seen");
	if (supervisor_sees_calls(supervisor))
		add_host_calls(supervisor);
	else if (supervisor->pod->has_sensor)
		add_guest_calls(supervisor);
	else
		add_unseen_calls(supervisor);
	add_keys_for_runs(supervisor);
	add_confidential(supervisor);
	add_kill(supervisor);
	return 0;
}
