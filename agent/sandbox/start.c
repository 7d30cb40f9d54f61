/* SPDX-License-Identifier: Apache-2.0 */
/* Handing a prepared sandbox to its plugin, and the command's streams to the client. */
#include <fcntl.h>

#include "agent/attach/attachment.h"
#include "agent/loader/allow.h"
#include "agent/sandbox/bounds.h"
#include "agent/sandbox/environment.h"
#include "base/alloc.h"
#include "base/clock.h"

/*
 * The command never gets a descriptor of the user's: that could be a terminal to type into, or a
 * socket that leads around the filter.
 */
static int make_pipes(struct supervisor *supervisor)
{
	int streams = supervisor->request->merge_output ? STDERR_FILENO : STDERR_FILENO + 1;
	struct corpoclaw_spec *spec = &supervisor->spec;

	for (int i = 0; i < streams; i++) {
		int ends[2];

		if (pipe2(ends, O_CLOEXEC) < 0)
			return -errno;
		spec->stdio[i] = ends[i != STDIN_FILENO];
		supervisor->client_stdio[i] = ends[i == STDIN_FILENO];
		/* So that /dev/stdout can be opened. */
		if (fchown(ends[0], spec->host_id, spec->host_id) < 0)
			return -errno;
	}
	if (supervisor->request->merge_output && !spec->terminal)
		spec->stdio[STDERR_FILENO] = fcntl(spec->stdio[STDOUT_FILENO], F_DUPFD_CLOEXEC, 0);
	return spec->stdio[STDERR_FILENO] < 0 && !spec->terminal ? -errno : 0;
}

static int spawn(void *context)
{
	const struct supervisor *supervisor = context;

	return cgroup_spawn(&supervisor->slot.cgroup);
}

int supervisor_log_start(struct supervisor *supervisor, Corpoclaw__SandboxStart start,
                         struct error *err)
{
	_cleanup_(bounds_record_free) struct bounds_record bounds = {};
	Corpoclaw__Event event = record_event(&supervisor->info);
	int r = detect_open(supervisor, err);

	if (r < 0)
		return r;
	start.policy_digest = supervisor->info.policy_digest;
	start.phase = supervisor->info.phase;
	start.policy_name = supervisor->info.policy_name;
	bounds_record_make(supervisor->policy, &bounds);
	BOUNDS_RECORD_PUT(&bounds, &start);
	start.runtime = supervisor->info.runtime;
	start.spiffe_id = (char *)svid_name(supervisor);
	start.mechanisms = supervisor->mechanisms;
	start.n_mechanisms = supervisor->mechanism_count;
	start.actor = supervisor->assignment->assign->actor;
	event.type_case = CORPOCLAW__EVENT__TYPE_START;
	event.start = &start;
	supervisor_log(supervisor, &event);
	supervisor->started = true;
	supervisor->started_ns = clock_ns(CLOCK_MONOTONIC);
	return supervisor_flush_log(supervisor, err);
}

static int log_start(struct supervisor *supervisor, struct error *err)
{
	Corpoclaw__SandboxStart start = CORPOCLAW__SANDBOX_START__INIT;
	_cleanup_(strings_free) struct strings added = {};

	allow_list(supervisor->request->policy, &added);
	start.added = added.items;
	start.n_added = added.count;
	start.models = supervisor->extras.models.pins.items;
	start.n_models = supervisor->extras.models.pins.count;
	start.argv = supervisor->request->argv;
	start.n_argv = supervisor->request->n_argv;
	if (supervisor->workspace) {
		start.workspace = message_bytes(supervisor->workspace_options.path);
		start.workspace_mode = supervisor->policy->live_workspace ? "live" : "staged";
	}
	start.image = supervisor->request->image;
	start.image_digest = supervisor->image.digest ?: "";
	supervisor_name_machine(supervisor, &start);
	return supervisor_log_start(supervisor, start, err);
}

int supervisor_tell_started(struct supervisor *supervisor, struct error *err)
{
	Corpoclaw__RunStarted started = CORPOCLAW__RUN_STARTED__INIT;
	int r;

	started.sandbox = supervisor->info.sandbox;
	started.runtime = supervisor->info.runtime;
	started.mechanisms = supervisor->mechanisms;
	started.n_mechanisms = supervisor->mechanism_count;
	r = attachment_begin(supervisor, &started);
	return r < 0 ? error_errno(err, r, "the client has gone") : 0;
}

/* No command runs whose start could not be recorded. */
static int commit(void *context)
{
	struct supervisor *supervisor = context;
	int r;

	r = watching_start(supervisor, &supervisor->refusal)
	            ?: supervisor_settle_mechanisms(supervisor, &supervisor->refusal)
	            ?: log_start(supervisor, &supervisor->refusal);
	if (r < 0)
		return r;
	honeytokens_log(supervisor);
	/* That client would leave, and take a refused guest for a success. The verdict tells it. */
	if (supervisor_is_sealed(supervisor) && supervisor->request->detach)
		return 0;
	return supervisor_tell_started(supervisor, &supervisor->refusal);
}

void supervisor_describe_slot(struct supervisor *supervisor)
{
	const struct slot *slot = &supervisor->slot;

	supervisor->spec = (struct corpoclaw_spec){
		.size = sizeof(supervisor->spec),
		.id = slot->plan->id,
		.lib_dir = slot->plan->lib_dir,
		.private_dir = SLOT_PLUGIN,
		.host_id = slot_workload_id(),
		.netns_fd = slot->link.netns_fd,
		.cgroup_dir = slot->cgroup.paths[CGROUP_UNIFIED],
		.stdio = { -1, -1, -1 },
		.context = supervisor,
		.spawn = spawn,
		.report_mechanism = supervisor_add_mechanism,
		.commit = commit,
		.allow_vmm_file = supervisor_allow_vmm_file,
		.report_vmm_open = supervisor_report_vmm_open,
		.machine = supervisor->machine.origin ? &supervisor->machine.description : NULL,
	};
}

static void describe_run(struct supervisor *supervisor, struct corpoclaw_spec *spec)
{
	const Corpoclaw__WindowSize *window = supervisor->request->terminal;
	const struct policy *policy = supervisor->policy;

	spec->root = supervisor->rootfs.root;
	spec->mounts = (const struct corpoclaw_mount *const *)supervisor->rootfs.mounts;
	spec->denied_paths = (const char *const *)supervisor->rootfs.masked_paths;
	spec->denied_files =
		(const struct corpoclaw_denied_file *const *)supervisor->rootfs.denied_files;
	spec->argv = strings_list(&supervisor->argv);
	spec->environment = strings_list(&supervisor->environment);
	spec->directory = supervisor->workspace_options.path;
	spec->uid = supervisor->user.uid;
	spec->gid = supervisor->user.gid;
	spec->pids_limit = supervisor->pids_limit;
	spec->memory_limit = policy->limits.memory_bytes;
	spec->socket_families = policy->settings.socket_families;
	spec->kill_on_module_call = policy->modules_action == ACTION_KILL;
	spec->terminal = window;
	spec->rows = window ? window->rows : 0;
	spec->columns = window ? window->columns : 0;
	spec->allow_setid_bits = !policy->live_workspace;
	spec->live = policy->live_workspace;
	spec->runtime = supervisor->plugin->name;
	spec->cri = supervisor->slot.plan->cri;
	spec->millicpus = policy->limits.millicpus;
	if (policy->gpu_count && !supervisor_is_machine(supervisor))
		spec->nvidia_gpus = strings_list(&supervisor->gpus.addresses);
}

static int hand_to_plugin(struct supervisor *supervisor, struct error *err)
{
	struct corpoclaw_spec *spec = &supervisor->spec;
	struct corpoclaw_message message = {};
	bool machine = supervisor_is_machine(supervisor);
	int r;

	r = (machine ? supervisor_await_machine(supervisor, err) : 0)
	            ?: supervisor_open_sensor(supervisor, err);
	if (r < 0)
		return r;
	r = make_pipes(supervisor);
	if (r < 0)
		return error_errno(err, r, "cannot make the command's pipes");
	r = machine ? supervisor->plugin->launch(supervisor->sandbox, spec, &message)
	            : supervisor->plugin->start(spec, &supervisor->sandbox, &message);
	for (size_t i = 0; i < ARRAY_SIZE(spec->stdio); i++)
		closep(&spec->stdio[i]);
	return r < 0 ? error_set(err, r, "%s",
	                         *supervisor->refusal.message ? supervisor->refusal.message
	                                                      : message.text)
	             : 0;
}

int supervisor_start_command(struct supervisor *supervisor, struct error *err)
{
	const Corpoclaw__RunRequest *request = supervisor->request;
	struct corpoclaw_spec *spec = &supervisor->spec;
	bool machine = supervisor_is_machine(supervisor);

	for (size_t i = 0; i < request->n_argv; i++)
		strings_add(&supervisor->argv, message_text(request->argv[i]));
	environment_build(supervisor, &supervisor->environment);
	honeytokens_set_variables(supervisor, &supervisor->environment);
	if (!machine)
		supervisor_describe_slot(supervisor);
	describe_run(supervisor, spec);
	if (machine)
		supervisor_describe_machine(supervisor);
	return hand_to_plugin(supervisor, err);
}

/* The client still gets its pipes, and finds them ended. */
int supervisor_start_sealed(struct supervisor *supervisor, struct error *err)
{
	supervisor_describe_machine(supervisor);
	return hand_to_plugin(supervisor, err);
}
