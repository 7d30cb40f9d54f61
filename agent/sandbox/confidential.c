/* SPDX-License-Identifier: Apache-2.0 */
/* What a confidential run cannot have, and what holds the rest. */
#include "agent/broker/broker.h"
#include "agent/sandbox/supervisor.h"
#include "agent/sealed/folder.h"
#include "attestation/platform.h"
#include "policy-compiler/detect_rule.h"
#include "policy-compiler/reference.h"
#include "policy-compiler/taint.h"

#define HOST_SEES "the host would see it"
#define HOST_IS_BLIND "the host does not see inside"
#define FROM_BROKER "seal it with --secret, and the key broker gives it"

struct objection {
	bool applies;
	const char *what;
	const char *why;
};

static int object(const struct policy *policy, const struct objection *list, struct error *err)
{
	const struct policy_place *place = &policy->confidential_place;

	for (; list->what; list++)
		if (list->applies)
			return error_set(err, EOPNOTSUPP,
			                 "%s:%u:%u: a confidential guest cannot have %s: %s",
			                 place->file, place->line, place->column, list->what,
			                 list->why);
	return 0;
}

static bool passes_variables(const struct policy *policy)
{
	for (size_t i = 0; i < policy->environment_count; i++)
		if (!policy->environment[i].value)
			return true;
	return false;
}

static bool detects_inside(const struct policy_detect *detect)
{
	for (size_t i = 0; i < detect->rule_count; i++)
		if (detect->rules[i].detector != DETECTOR_VOLUME)
			return true;
	return detect->honeytokens || (detect->taint && (detect->taint->private_files.count ||
	                                                 detect->taint->untrusted_files.count));
}

static int check_policy(const struct policy *policy, struct error *err)
{
	const struct objection objections[] = {
		{ policy->live_workspace, "a workspace", HOST_SEES },
		{ policy->toolchains.count, "files.toolchains", "the host could change them" },
		{ policy->state.count, "kept `state`", HOST_SEES },
		{ policy->models.count, "the host's `models`", "seal the weights with --weights" },
		{ passes_variables(policy), "env.pass", HOST_SEES "; " FROM_BROKER },
		{ policy->environment_count, "env.set",
		  "the host could change it; seal it with --env" },
		{ policy->phase_count, "`phases`",
		  "it has one command, and no way to ask for more" },
		{ policy->denied_programs.count || policy->allowed_programs.count, "`exec` rules",
		  HOST_IS_BLIND "; leave those programs out of its image" },
		{ policy->requirements, "`require`", HOST_IS_BLIND },
		{ policy->privileged, "kernel.privileged",
		  "the guest's root can have evidence made" },
		{ detects_inside(&policy->detect), "`detect` rules on files or programs",
		  HOST_IS_BLIND },
		{ policy->gpu_count && (!policy->confidential->gpu ||
		                        policy->confidential->gpu->count < policy->gpu_count),
		  "a GPU that is not attested",
		  "give confidential.gpu a count as high as gpu.count" },
		{},
	};

	return policy_refuse_broker(policy, "a confidential guest",
	                            "it runs on the host, and reads every request; " FROM_BROKER,
	                            err)
	               ?: object(policy, objections, err);
}

int confidential_check(struct supervisor *supervisor, struct error *err)
{
	const Corpoclaw__RunRequest *request = supervisor->request;
	const struct objection objections[] = {
		{ *request->image, "--image", HOST_SEES "; seal it with `template seal --image`" },
		{ supervisor->machine.origin == MACHINE_POOLED || supervisor_is_warm_up(supervisor),
		  "a snapshot or a pool", "those are its memory, in the host's hands" },
		{ !*request->template_, "the host's kernel and root",
		  "give --template, with one from `template seal` and `template import`" },
		{ !request->without_command, "a command from the host",
		  "it runs the one that it was sealed with, so give none" },
		{},
	};

	return check_policy(policy_whole(supervisor->policy), err)
	               ?: object(supervisor->policy, objections, err);
}

static void describe_protection(struct supervisor *supervisor, const char *arguments)
{
	const struct template *template = &supervisor->machine.template;
	struct confidential *own = &supervisor->confidential;
	bool snp = supervisor->policy->confidential->platform == ATTEST__PLATFORM__PLATFORM_SNP;

	for (size_t i = 0; i < template->sealed.disks.count; i++) {
		own->disks[i] = (struct corpoclaw_disk){ .size = sizeof(own->disks[i]),
			                                 .path = template->sealed.disks.items[i] };
		own->disk_list[i] = &own->disks[i];
	}
	own->protection = (struct corpoclaw_protection){
		.size = sizeof(own->protection),
		.kind = snp ? CORPOCLAW_PROTECTION_SNP : CORPOCLAW_PROTECTION_TDX,
		.firmware = template->sealed.firmware,
		.kernel_arguments = arguments,
		.disks = own->disk_list,
	};
	supervisor->machine.description.protection = &own->protection;
}

int confidential_plan_machine(struct supervisor *supervisor, struct error *err)
{
	const struct template *template = &supervisor->machine.template;
	const struct policy *policy = supervisor->policy;
	const char *platform = template->sealed.platform, *arguments;

	if (!policy->confidential && !platform)
		return 0;
	if (!platform)
		return error_set(
			err, EINVAL,
			"the policy says `confidential`, and the host can read template %s; "
			"use one from `template seal` and `template import`",
			template->name);
	if (!policy->confidential ||
	    policy->confidential->platform != attestation_platform_named(platform))
		return error_set(err, EINVAL,
		                 "template %s is a confidential guest; its policy needs "
		                 "`confidential: {platform: %s}`",
		                 template->name, platform);
	if (policy->limits.memory_bytes && policy->limits.memory_bytes < template->memory_bytes)
		return error_set(
			err, EINVAL,
			"template %s has %llu MiB, which is more than limits.memory, and the "
			"host can hold only the whole guest to that",
			template->name, (unsigned long long)template->memory_bytes >> 20);
	arguments = sealed_own_arguments(template->sealed.command_line);
	if (!arguments)
		return error_set(
			err, EPROTONOSUPPORT,
			"this release would give template %s another command line than its "
			"owner has measured; have it sealed again",
			template->name);
	describe_protection(supervisor, arguments);
	return 0;
}

static const char *weakness_of(const Attest__Reference *reference)
{
	if (reference->n_test_roots)
		return "a test root is trusted, so a machine with no protection can pass";
	if (reference->allow_debug)
		return "allow_debug lets a guest pass whose host can read its memory";
	return reference_pins_launch(reference) ? NULL
	                                        : "no launch measurement covers its kernel, so any "
	                                          "guest of that platform passes";
}

void confidential_add_mechanisms(struct supervisor *supervisor)
{
	static const char no_files[] = "the guest has none of the host's files, and " HOST_IS_BLIND;
	const struct policy *policy = supervisor->policy;
	const struct policy_limits *limits = &policy->limits;

	supervisor_add_asked_mechanism(supervisor, "confidential",
	                               attestation_platform_name(policy->confidential->platform),
	                               weakness_of(policy->confidential));
	supervisor_add_mechanism(supervisor, "log.exec", "none", HOST_IS_BLIND);
	supervisor_add_mechanism(supervisor, "kernel.modules", "none", HOST_IS_BLIND);
	supervisor_add_mechanism(supervisor, "kernel.socket_families", "none", HOST_IS_BLIND);
	if (limits->pids)
		supervisor_add_asked_mechanism(supervisor, "limits.pids", "none", HOST_IS_BLIND);
	else
		supervisor_add_mechanism(supervisor, "limits.pids", "none", HOST_IS_BLIND);
	if (policy->denied_files.count)
		supervisor_add_asked_mechanism(supervisor, "files.deny", "none", no_files);
	if (policy->read_only_files.count)
		supervisor_add_asked_mechanism(supervisor, "files.read_only", "none", no_files);
	supervisor_add_mechanism(supervisor, "limits.memory", "cgroup", NULL);
	supervisor_add_mechanism(supervisor, "limits.disk", "read-only-disks", NULL);
	if (limits->millicpus)
		supervisor_add_mechanism(supervisor, "limits.cpus", "cgroup", NULL);
	if (limits->time_ms)
		supervisor_add_mechanism(supervisor, "limits.time", "supervisor", NULL);
}
