/* SPDX-License-Identifier: Apache-2.0 */
#include "policy-compiler/review/gains.h"

#include "base/alloc.h"
#include "base/strings.h"
#include "policy-compiler/confidential.h"
#include "policy-compiler/draft.h"
#include "policy-compiler/evaluate.h"
#include "policy-compiler/meeting.h"
#include "policy-compiler/phases.h"
#include "policy-compiler/port_set.h"
#include "policy-compiler/values.h"
#include "schemas/address_text.h"

static void gain_if(const struct comparison *both, bool condition, const char *key,
                    const char *text)
{
	if (condition)
		remarks_add(both->gains, key, NULL, "%s", text);
}

/* 0 is no limit. */
static void gain_in_limit(struct remarks *out, const char *key, const char *what, uint64_t base,
                          uint64_t limit, struct amount (*amount)(uint64_t))
{
	if (base && !limit)
		remarks_add(out, key, NULL, "%s beyond %s", what, amount(base).text);
	else if (base && limit > base)
		remarks_add(out, key, NULL, "%s beyond %s, up to %s", what, amount(base).text,
		            amount(limit).text);
}

static void gains_in_limits(const struct comparison *both)
{
	const struct policy_limits *base = &both->base->limits, *own = &both->policy->limits;
	struct remarks *out = both->gains;

	gain_in_limit(out, "limits.cpus", "use processors", base->millicpus, own->millicpus,
	              amount_of_processors);
	gain_in_limit(out, "limits.memory", "use memory", base->memory_bytes, own->memory_bytes,
	              amount_of_bytes);
	gain_in_limit(out, "limits.pids", "have processes", base->pids, own->pids,
	              amount_of_things);
	gain_in_limit(out, "limits.disk", "fill the disk", base->disk_bytes, own->disk_bytes,
	              amount_of_bytes);
	gain_in_limit(out, "limits.time", "run", base->time_ms, own->time_ms, amount_of_time);
	gain_in_limit(out, "approvals.timeout", "wait for an approval",
	              policy_approval_ms(both->base), policy_approval_ms(both->policy),
	              amount_of_time);
}

static int confinement(enum policy_trust trust)
{
	static const int ranks[] = {
		[TRUST_INTERNAL] = 0,
		[TRUST_UNSET] = 1,
		[TRUST_AGENT] = 2,
		[TRUST_UNTRUSTED] = 3,
	};

	return ranks[trust];
}

static void gains_in_settings(const struct comparison *both)
{
	const struct policy *base = both->base, *own = both->policy;

	gain_if(both, confinement(own->trust) < confinement(base->trust), "trust",
	        "be given a weaker kind of sandbox");
	gain_if(both, base->requirements & ~own->requirements, "require",
	        "run on a host with weaker mechanisms");
	gain_if(both, own->privileged && !base->privileged, "kernel.privileged",
	        "be the real root of its microVM");
	if (base->confidential && !own->confidential)
		remarks_add(both->gains, "confidential", &base->confidential_place,
		            "run where its host can read it");
	else if (base->confidential &&
	         !confidential_is_within(own->confidential, base->confidential))
		remarks_add(both->gains, "confidential", &own->confidential_place,
		            "run on evidence that the other's reference values refuse");
	if (own->gpu_count > base->gpu_count)
		remarks_add(both->gains, "gpu", &own->gpu_place, "be lent %u of the host's GPUs",
		            own->gpu_count);
	gain_if(both, own->modules_action < base->modules_action, "kernel.on_violation",
	        "try to load a kernel module without being killed");
	gain_if(both, own->settings.socket_families & ~base->settings.socket_families,
	        "kernel.socket_families", "use further families of sockets");
	gain_if(both, own->live_workspace && !base->live_workspace, "workspace.mode",
	        "change the host's folder directly, with nothing to undo after a kill");
}

static void gains_in_environment(const struct comparison *both)
{
	for (size_t i = 0; i < both->policy->environment_count; i++) {
		const struct policy_variable *own = &both->policy->environment[i];
		const struct policy_variable *base = policy_find_variable(both->base, own->name);

		if (!own->value && (!base || base->value))
			remarks_add(both->gains, "env.pass", NULL, "read the caller's $%s",
			            own->name);
	}
}

static bool publishes(const struct policy *policy, const struct published_port *wanted)
{
	for (size_t i = 0; i < policy->published_count; i++) {
		const struct published_port *entry = &policy->published[i];

		if (entry->port == wanted->port && entry->host_port == wanted->host_port &&
		    listener_covers(&entry->address, &wanted->address))
			return true;
	}
	return false;
}

static void gains_in_ingress(const struct comparison *both)
{
	for (size_t i = 0; i < both->policy->published_count; i++) {
		const struct published_port *entry = &both->policy->published[i];

		if (!publishes(both->base, entry))
			remarks_add(
				both->gains, "ingress.publish", &entry->place,
				"serve, and so send anything to, whoever connects to port %u of %s",
				entry->host_port, address_format(&entry->address).text);
	}
}

static bool permits_names(const struct policy_permit *permit, const struct egress_rule *wanted)
{
	_cleanup_(arena_free) struct arena arena = {};
	struct port_set left = ports_of(wanted);

	for (size_t i = 0; i < permit->name_count; i++)
		if (permit->names[i].udp == wanted->udp && permit->names[i].tls <= wanted->tls)
			left = ports_without(&arena, left, ports_of(&permit->names[i]));
	return !left.count;
}

static bool permits_listener(const struct policy_permit *permit,
                             const struct permitted_listener *wanted)
{
	for (size_t i = 0; i < permit->listener_count; i++) {
		const struct permitted_listener *entry = &permit->listeners[i];

		if (address_equal(&entry->address, &wanted->address) &&
		    entry->ports.first <= wanted->ports.first &&
		    entry->ports.last >= wanted->ports.last)
			return true;
	}
	return false;
}

static void gains_in_permit(const struct comparison *both)
{
	const struct policy_permit *base = &both->base->permit, *own = &both->policy->permit;

	for (size_t i = 0; i < own->name_count; i++)
		gain_if(both, !permits_names(base, &own->names[i]), "permit.any_public_name",
		        "be allowed any public name, on further ports, by a policy under this one");
	for (size_t i = 0; i < own->listener_count; i++)
		gain_if(both, !permits_listener(base, &own->listeners[i]), "permit.publish",
		        "be published on further ports by a policy under this one");
}

static void gains_in_phase(const struct policy_phase *base, const struct policy_phase *own,
                           struct remarks *out)
{
	if (!strings_equal(base->run, own->run))
		remarks_add(out, "phases", &own->place, "run another command with its rights");
	if (base->ended_by_host && !own->ended_by_host)
		remarks_add(out, "phases", &own->place, "move on by itself");
	gain_in_limit(out, "phases", "stay", base->time_ms, own->time_ms, amount_of_time);
}

static bool phases_match(const struct policy *a, const struct policy *b)
{
	for (size_t i = 0; i < MIN(a->phase_count, b->phase_count); i++)
		if (strcmp(a->phases[i].name, b->phases[i].name) != 0)
			return false;
	return a->phase_count == b->phase_count;
}

/* With no counterpart, nothing shows that a phase's time still holds. */
static void gains_in_other_phases(const struct policy *base, const struct policy *policy,
                                  struct remarks *out)
{
	for (size_t i = 0; i < base->phase_count; i++)
		if (base->phases[i].time_ms)
			remarks_add(out, "phases", &base->phases[i].place,
			            "keep the rights of the phase %s beyond %s",
			            base->phases[i].name,
			            amount_of_time(base->phases[i].time_ms).text);
	for (size_t i = 0; i < policy->phase_count; i++) {
		const struct policy_phase *own = &policy->phases[i];
		int twin = policy_find_phase(base, own->name, NULL);

		if (own->run && (twin < 0 || !strings_equal(base->phases[twin].run, own->run)))
			remarks_add(out, "phases", &own->place,
			            "run another command first, in the phase %s", own->name);
	}
}

/*
 * Phases that do not match by name and order may meet any of the other's. Each is taken alone,
 * since all together would show a broker, budget or proxy that only one of them has.
 */
static void gains_in_phases(const struct policy *base, const struct policy *policy,
                            struct remarks *out)
{
	bool match = phases_match(base, policy);

	for (size_t i = 0; i < policy_stage_count(policy); i++) {
		for (size_t j = 0; j < policy_stage_count(base); j++) {
			if (match && i != j)
				continue;
			if (base->phase_count)
				out->phase = base->phases[j].name;
			else if (policy->phase_count)
				out->phase = policy->phases[i].name;
			gains_in_egress(&(struct comparison){ policy_stage(base, j),
			                                      policy_stage(policy, i), out });
			if (match && base->phase_count)
				gains_in_phase(&base->phases[j], &policy->phases[i], out);
		}
	}
	out->phase = NULL;
	if (!match)
		gains_in_other_phases(base, policy, out);
}

void policy_list_gains(const struct policy *base, const struct policy *policy, struct remarks *out)
{
	const struct comparison both = { base, policy, out };

	gains_in_phases(base, policy, out);
	gains_in_ingress(&both);
	gains_in_services(&both);
	gains_in_files(&both);
	gains_in_environment(&both);
	gains_in_settings(&both);
	gains_in_limits(&both);
	gains_in_state(&both);
	gains_in_models(&both);
	gains_in_detect(&both);
	gains_in_permit(&both);
}

static void list_own_trivia(const struct policy *policy, const struct policy *other,
                            const char *when, struct remarks *out)
{
	for (size_t i = 0; i < policy->storage->ignored_count; i++) {
		const struct ignored_name *entry = &policy->storage->ignored[i];

		if (!policy_name_ignored_at(other, entry->name))
			remarks_add(out, "egress.ignore", &entry->place,
			            "a lookup of %s %s fails quietly", entry->name, when);
	}
	for (size_t i = 0; i < policy->environment_count; i++) {
		const struct policy_variable *own = &policy->environment[i];
		const struct policy_variable *twin = policy_find_variable(other, own->name);

		if (own->value && (!twin || !twin->value || strcmp(own->value, twin->value) != 0))
			remarks_add(out, "env.set", NULL, "$%s is %s set to '%s'", own->name, when,
			            own->value);
	}
}

void policy_list_other_changes(const struct policy *old, const struct policy *new,
                               struct remarks *out)
{
	list_own_trivia(old, new, "no longer", out);
	list_own_trivia(new, old, "now", out);
}
