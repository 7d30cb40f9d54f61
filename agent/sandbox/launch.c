/* SPDX-License-Identifier: Apache-2.0 */
/* From a request to everything that the plugin needs: policy, limits, files and resolver. */
#include <sys/stat.h>

#include "agent/broker/broker.h"
#include "agent/model/show.h"
#include "agent/sandbox/bounds.h"
#include "agent/sandbox/environment.h"
#include "agent/sandbox/supervisor.h"
#include "base/alloc.h"

#include "agent/kept/carry.h"
#include "agent/service/service.h"
#include "base/text.h"
#include "policy-compiler/terms.h"
#include "schemas/address_text.h"

/* So that a fork bomb cannot take the host's processes, under a policy that sets no limit. */
#define DEFAULT_PIDS 8192

int supervisor_compile_first(struct supervisor *supervisor, struct error *err)
{
	int r = supervisor_compile(supervisor, supervisor->request->policy,
	                           &supervisor->first_policy, err);

	if (r < 0)
		return r;
	supervisor_adopt_policy(supervisor, supervisor->first_policy);
	environment_learn_secrets(supervisor);
	return 0;
}

/* From here on, an agent that finds this supervisor dead knows whose sandbox it was. */
int supervisor_announce(struct supervisor *supervisor, struct error *err)
{
	Corpoclaw__Report report = CORPOCLAW__REPORT__INIT;
	struct slot *slot = &supervisor->slot;
	int r;

	supervisor->info.supervisor_pid = getpid();
	supervisor->info.state = "running";
	if (!supervisor->info.in_pod && !*supervisor->info.client)
		supervisor->info.client = "attached";
	slot->record.info = &supervisor->info;
	r = record_write(slot->dir, &slot->record);
	if (r < 0)
		return error_errno(err, r, "cannot write to %s", slot->path);
	report.type_case = CORPOCLAW__REPORT__TYPE_STARTED;
	report.started = &slot->record;
	supervisor_report(supervisor, &report);
	return 0;
}

static void tell_step(struct supervisor *supervisor, const char *title)
{
	Corpoclaw__Notice notice = CORPOCLAW__NOTICE__INIT;
	Corpoclaw__Reply reply = CORPOCLAW__REPLY__INIT;

	notice.text = (char *)title;
	notice.step = true;
	reply.type_case = CORPOCLAW__REPLY__TYPE_NOTICE;
	reply.notice = &notice;
	if (supervisor->request->tell_steps)
		supervisor_reply(supervisor, &reply);
}

static int tell_start(struct supervisor *supervisor, _unused_ struct error *err)
{
	tell_step(supervisor, "starting the sandbox");
	return 0;
}

static int limit_processes(struct supervisor *supervisor, struct error *err)
{
	const struct policy_limits *wanted = &supervisor->policy->limits;
	const struct corpoclaw_plugin *plugin = supervisor->plugin;
	const struct cgroup *cgroup = &supervisor->slot.cgroup;
	struct cgroup_limits limits = {
		.memory_bytes =
			wanted->memory_bytes ? wanted->memory_bytes + plugin->memory_overhead : 0,
		.millicpus = wanted->millicpus,
		.pids = wanted->pids ? wanted->pids + plugin->pids_overhead : 0,
	};

	supervisor->pids_limit = wanted->pids;
	if (supervisor_is_machine(supervisor)) {
		supervisor->pids_limit = wanted->pids ?: DEFAULT_PIDS;
		return supervisor_limit_machine(supervisor, wanted->millicpus, err);
	}
	if (!wanted->pids &&
	    cgroup_set_limits(
		    cgroup, &(struct cgroup_limits){ .pids = DEFAULT_PIDS + plugin->pids_overhead },
		    NULL) == 0)
		supervisor->pids_limit = DEFAULT_PIDS;
	return cgroup_set_limits(cgroup, &limits, err);
}

static int set_limits(struct supervisor *supervisor, struct error *err)
{
	uint64_t disk_bytes = supervisor->policy->limits.disk_bytes ?: LAYER_DEFAULT_BYTES;

	return limit_processes(supervisor, err)
	               ?: slot_resize_layer(&supervisor->slot, disk_bytes, err);
}

static int find_workspace(struct supervisor *supervisor, struct error *err)
{
	const Corpoclaw__RunRequest *request = supervisor->request;
	struct stat status = {};
	char *path = NULL;
	int r = identity_enter(&supervisor->user);

	if (!r) {
		path = realpath(request->workspace, NULL);
		r = !path || stat(path, &status) < 0 ? error_negative(errno) : 0;
		identity_leave();
	}
	supervisor->workspace_options.path = path;
	if (r < 0)
		return error_errno(err, r, "%s cannot use the workspace %s",
		                   supervisor->account->name, request->workspace);
	if (request->workspace_inode && request->workspace_inode != status.st_ino)
		return error_set(
			err, ESTALE,
			"the agent sees another folder at %s; is it in another mount namespace?",
			path);
	return 0;
}

static void add_ruling_file(struct supervisor *supervisor, const char *path)
{
	const char *inside = text_path_below(path, supervisor->workspace_options.path);

	if (inside && *inside)
		strings_add(&supervisor->policy_files, xstrdup(inside));
}

/* What the workload could change to widen the next run's grant. */
static void list_ruling_files(struct supervisor *supervisor)
{
	const Corpoclaw__PolicyInput *input = supervisor->request->policy;
	const struct policy *whole = policy_whole(supervisor->policy);

	for (size_t i = 0; i < input->n_sources; i++)
		add_ruling_file(supervisor, input->sources[i]->real_path);
	for (size_t i = 0; i < whole->egress_count; i++) {
		const Terms__Terms *terms = whole->egress[i].broker;
		_cleanup_free_ char *real = NULL;

		if (!terms || !*terms->ca_file)
			continue;
		add_ruling_file(supervisor, terms->ca_file);
		if (identity_enter(&supervisor->user) == 0)
			real = realpath(terms->ca_file, NULL);
		identity_leave();
		if (real && strcmp(real, terms->ca_file) != 0)
			add_ruling_file(supervisor, real);
	}
}

static int open_workspace(struct supervisor *supervisor, struct error *err)
{
	const char *path = supervisor->workspace_options.path;
	const struct slot *slot = &supervisor->slot;
	struct file_rules *files = &supervisor->files;
	const char *const homes[] = { supervisor->account->home, supervisor->account->real_home,
		                      supervisor->request->home, NULL };
	int r = file_rules_expand(files, supervisor->policy, &supervisor->user, homes, path, err);

	if (r < 0)
		return r;
	list_ruling_files(supervisor);
	supervisor->workspace_options = (struct workspace_options){
		.path = path,
		.user = &supervisor->user,
		.host_id = slot_workload_id(),
		.live = supervisor->policy->live_workspace,
		.denied = strings_list(&files->denied),
		.read_only = strings_list(&files->read_only),
		.policies = strings_list(&supervisor->policy_files),
		.id = supervisor->info.sandbox,
		.state_dir = slot->plan->state_dir,
		.sandbox_dir = slot->path,
		.mount_dir = SLOT_WORKSPACE,
		.layer = slot->layer,
	};
	tell_step(supervisor, "preparing the workspace");
	return workspace_open(&supervisor->workspace_options, &supervisor->workspace, err);
}

static struct strings list_read_only(const struct supervisor *supervisor)
{
	struct strings paths = {};

	for (size_t i = 0; i < supervisor->files.read_only.count; i++)
		strings_add(&paths, xstrdup(supervisor->files.read_only.items[i]));
	for (const char *const *kept = workspace_protected(supervisor->workspace); kept && *kept;
	     kept++)
		strings_add(&paths, xasprintf("%s/%s", supervisor->workspace_options.path, *kept));
	return paths;
}

static int open_image(struct supervisor *supervisor, struct error *err)
{
	const struct image_request request = {
		.reference = supervisor->request->image,
		.directory = *supervisor->request->directory ? supervisor->request->directory
		                                             : supervisor->request->workspace,
		.user = &supervisor->user,
		.state_dir = supervisor->slot.plan->state_dir,
		.lib_dir = supervisor->slot.plan->lib_dir,
	};

	if (!*request.reference)
		return 0;
	tell_step(supervisor, "getting and unpacking the image");
	return image_open(&request, &supervisor->image, err);
}

static int mark_files(struct supervisor *supervisor, struct error *err)
{
	const struct policy *policy = supervisor->policy;
	const struct slot *slot = &supervisor->slot;
	_cleanup_free_ char *init = xasprintf("%s/init", slot->plan->lib_dir);
	const char *const stores[] = { slot->path, supervisor->image.root, NULL };

	if (policy->allowed_programs.count)
		slot->enforcer->state->unlisted_action = policy->exec_action;
	return file_marks_install(&supervisor->files, &supervisor->rootfs, init, stores,
	                          slot->enforcer, err);
}

static int build_root(struct supervisor *supervisor, struct error *err)
{
	struct slot *slot = &supervisor->slot;
	struct address gateway = address_of_slot4(slot->link.slot, SANDBOX_END_HOST);
	struct address_text nameserver = address_format(&gateway);
	_cleanup_(strings_free) struct strings read_only = list_read_only(supervisor);
	struct file_rules *files = &supervisor->files;
	/* A runtime with a kernel of its own opens files that the command has merely looked up. */
	bool hooked = supervisor_sees_calls(supervisor) && enforcer_has_lsm(slot->enforcer);
	/* A guest's own hooks come first. Behind them, its file server makes the same opens. */
	bool machine = supervisor_is_machine(supervisor);
	bool served = machine || (supervisor->plugin->flags & CORPOCLAW_IS_HOSTED_MACHINE);
	bool watched = files->denied.count && (supervisor_sees_calls(supervisor) || served) &&
	               (hooked || file_watch_open(files));
	const struct workspace_options *repository = workspace_repository(supervisor->workspace);
	const struct rootfs_options options = {
		.directory = SLOT_ROOTFS,
		.image_root = supervisor_root_image(supervisor),
		.scratch = layer_scratch(slot->layer),
		.state_dir = slot->plan->state_dir,
		.user = &supervisor->user,
		.user_name = supervisor->account->name,
		.home = supervisor->account->home,
		.host_id = slot_workload_id(),
		.hostname = supervisor->info.sandbox,
		.nameserver = nameserver.text,
		.lookups_wait = supervisor->policy->asks,
		.own_files = supervisor->extras.files,
		.own_file_count = supervisor->extras.file_count,
		.authority = supervisor->extras.authority,
		.workspace = supervisor->workspace_options.path,
		.workspace_source = workspace_source(supervisor->workspace),
		.repository = repository ? repository->path : NULL,
		.repository_source = repository ? repository->mount_dir : NULL,
		.toolchains = strings_list(&files->toolchains),
		.read_only = strings_list(&read_only),
		.denied = strings_list(&files->denied),
		.programs = strings_list(&files->programs),
		.wants_targets = hooked || machine,
		.masks_watched = watched || machine,
		.served = served,
	};
	int r = rootfs_build(&options, &supervisor->rootfs, err);

	if (!r && hooked)
		return mark_files(supervisor, err);
	return r < 0 || !watched ? r : file_watch_mark(files, &supervisor->rootfs, err);
}

int supervisor_start_resolver(struct supervisor *supervisor, struct error *err)
{
	struct slot *slot = &supervisor->slot;
	bool pod = slot->pod_link.ifindex;
	const char *own = pod ? slot->plan->cluster_dns : supervisor->request->dns;
	const char *upstream = *own ? own : slot->plan->dns;
	const struct resolver_options options = {
		.policy = supervisor->policy,
		.upstream = *upstream ? upstream : NULL,
		.id = slot_resolver_id(),
		.ipv6 = slot->link.ipv6,
		.cluster_domain = pod ? slot->plan->cluster_domain : NULL,
		.narrowed = &slot->enforcer->state->narrowed,
	};

	return resolver_start(&slot->resolver, &options, err);
}

static int open_network(struct supervisor *supervisor, struct error *err)
{
	struct slot *slot = &supervisor->slot;

	slot->enforcer->state->dns_udp_port = slot->resolver.udp_port;
	slot->enforcer->state->dns_tcp_port = slot->resolver.tcp_port;
	return supervisor_start_resolver(supervisor, err)
	               ?: supervisor_open_ring(supervisor, err) ?: enforcer_arm(slot->enforcer, supervisor->policy, err);
}

static int publish_ports(struct supervisor *supervisor, struct error *err)
{
	const struct policy *policy = supervisor->policy;
	const struct ingress_options options = {
		.policy = policy,
		.link = &supervisor->slot.link,
		.enforcer = supervisor->slot.enforcer,
		.user = supervisor->user.uid,
		.relay_id = slot_relay_id(),
		.has_tap = supervisor_is_machine(supervisor),
	};
	const char *limitation = supervisor_sees_calls(supervisor)
	                                 ? NULL
	                                 : "on this runtime the server must listen on 0.0.0.0";
	int r = ingress_open(&supervisor->ingress, &options, err);

	if (r < 0 || !policy->published_count)
		return r;
	for (size_t i = 0; i < policy->published_count; i++) {
		_cleanup_free_ char *text = xasprintf(
			"port %u is published at %s, and is a way out to whoever connects%s%s",
			policy->published[i].port, ingress_endpoint(&policy->published[i]).text,
			limitation ? "; " : "", limitation ?: "");

		supervisor_tell(supervisor, text, false);
	}
	return 0;
}

/* The doors of every phase open now, so that none can fail half way through the run. */
static int open_services(struct supervisor *supervisor, struct error *err)
{
	const struct policy *whole = policy_whole(supervisor->policy);
	int r = 0;

	if (supervisor->request->template_use == CORPOCLAW__TEMPLATE_USE__TEMPLATE_SAVE)
		return policy_refuse_services(whole, "a template's warm-up", err);
	for (size_t i = 0; !r && i < policy_stage_count(whole); i++)
		r = service_client_prepare(supervisor, policy_stage(whole, i), err);
	return r ?: service_server_open(supervisor, err);
}

static int tell_cuts(struct supervisor *supervisor, _unused_ struct error *err)
{
	supervisor_tell_cuts(supervisor);
	return 0;
}

typedef int launch_step(struct supervisor *supervisor, struct error *err);

/* The relay and the resolver are forked early, while there is little in memory to see. */
static launch_step *const usual_steps[] = {
	supervisor_choose_runtime,
	tell_cuts,
	gpus_check,
	honeytokens_make,
	find_workspace,
	supervisor_plan_machine,
	models_show,
	set_limits,
	supervisor_announce,
	publish_ports,
	taint_arm,
	open_network,
	open_services,
	supervisor_start_broker,
	tell_start,
	gpus_borrow,
	supervisor_boot_machine,
	open_image,
	open_workspace,
	carry_state_in,
	tell_start,
	supervisor_await_broker,
	phases_furnish,
	build_root,
	supervisor_check_secrets,
	tool_servers_start,
	phases_begin,
	honeytokens_plant,
	watching_prepare,
	supervisor_start_command,
	NULL,
};

/* A list of its own, so that no step which hands the guest something of the host's can slip in. */
static launch_step *const confidential_steps[] = {
	supervisor_choose_runtime,
	confidential_check,
	tell_cuts,
	gpus_check,
	supervisor_plan_machine,
	set_limits,
	supervisor_announce,
	publish_ports,
	taint_arm,
	open_network,
	open_services,
	tell_start,
	gpus_borrow,
	supervisor_boot_machine,
	supervisor_start_sealed,
	challenge_begin,
	NULL,
};

int supervisor_launch(struct supervisor *supervisor, struct error *err)
{
	const Corpoclaw__RunRequest *request = supervisor->request;
	int r = supervisor_compile_first(supervisor, err);
	launch_step *const *step;

	if (r < 0)
		return r;
	step = supervisor->policy->confidential ? confidential_steps : usual_steps;
	if (step == usual_steps && request->without_command &&
	    request->template_use != CORPOCLAW__TEMPLATE_USE__TEMPLATE_SAVE)
		return error_set(
			err, EINVAL,
			"give the command to run, after --; only a guest under a policy with "
			"`confidential` has its own");
	for (; r >= 0 && *step; step++)
		r = (*step)(supervisor, err);
	return r;
}
