/* SPDX-License-Identifier: Apache-2.0 */
#include "policy-compiler/review/exposure.h"

#include "base/alloc.h"
#include "policy-compiler/budgets.h"
#include "policy-compiler/evaluate.h"
#include "policy-compiler/models.h"
#include "policy-compiler/phases.h"
#include "policy-compiler/review/shared_hosts.h"
#include "policy-compiler/services.h"
#include "policy-compiler/state.h"
#include "policy-compiler/tools.h"
#include "policy-compiler/values.h"
#include "schemas/address_text.h"

#define LISTED_MAX 8

/* Goes on from `lead` with "a, b and 3 more". */
struct listing {
	struct buffer *out;
	const char *lead;
	size_t count;
};

static void listing_add(struct listing *listing, const char *item)
{
	if (listing->count < LISTED_MAX)
		buffer_printf(listing->out, "%s%s", listing->count ? ", " : listing->lead, item);
	listing->count++;
}

static void listing_end(struct listing *listing)
{
	if (listing->count > LISTED_MAX)
		buffer_printf(listing->out, " and %zu more", listing->count - LISTED_MAX);
}

static void append_workspace_paths(const struct path_rules *paths, const char *lead,
                                   struct buffer *out)
{
	_cleanup_(listing_end) struct listing listing = { out, lead, 0 };

	for (size_t i = 0; i < paths->count; i++)
		if (policy_path_in_workspace(paths->rules[i].path))
			listing_add(&listing, paths->rules[i].path);
}

static void append_passed(const struct policy *policy, struct buffer *out)
{
	_cleanup_(listing_end) struct listing listing = { out, "the caller's variables ", 0 };

	for (size_t i = 0; i < policy->environment_count; i++)
		if (!policy->environment[i].value)
			listing_add(&listing, policy->environment[i].name);
}

static void find_reads(const struct policy *policy, struct remarks *out)
{
	_cleanup_buffer_ struct buffer workspace = {}, variables = {};

	if (policy->confidential)
		return remarks_add(out, "confidential", &policy->confidential_place,
		                   "its guest's own image, and what a key broker gives it");
	buffer_printf(&workspace, "the workspace with its git history");
	append_workspace_paths(&policy->denied_files, ", except ", &workspace);
	remarks_add(out, "workspace", NULL, "%s", workspace.data);
	remarks_add(out, "workspace", NULL, "the host's /usr and /opt, or else the image");
	for (size_t i = 0; i < policy->toolchains.count; i++)
		remarks_add(out, "files.toolchains", &policy->toolchains.rules[i].place,
		            "the host's %s", policy->toolchains.rules[i].path);
	append_passed(policy, &variables);
	if (variables.size)
		remarks_add(out, "env.pass", NULL, "%s", variables.data);
}

static void find_changes(const struct policy *policy, struct remarks *out)
{
	_cleanup_buffer_ struct buffer text = {};

	if (policy->live_workspace)
		buffer_printf(&text, "the host's workspace itself, at once and for good");
	else
		buffer_printf(&text, "any file of the workspace, written back unless it is killed");
	append_workspace_paths(&policy->read_only_files, "; not ", &text);
	if (policy->confidential)
		remarks_add(out, "confidential", &policy->confidential_place,
		            "its own guest, where the host sees no file and no program");
	else
		remarks_add(out, "workspace", NULL, "%s", text.data);
	if (policy->privileged)
		remarks_add(out, "kernel.privileged", &policy->privileged_place,
		            "its microVM's kernel, and so what the sensor there reports");
	if (policy->gpu_count)
		remarks_add(out, "gpu", &policy->gpu_place,
		            "%u of the host's GPUs: under VFIO the device itself, and under gVisor "
		            "what the host's NVIDIA driver lets it",
		            policy->gpu_count);
}

static void find_state(const struct policy_state *state, struct exposure *out)
{
	const char *where = state->shared ? "any workspace" : "this workspace";

	remarks_add(&out->reads, "state", &state->place, "what earlier runs in %s left as '%s'%s",
	            where, state->name, state->logins.count ? ", which may be a real login" : "");
	remarks_add(&out->changes, "state", &state->place, "what later runs in %s find as '%s'",
	            where, state->name);
}

static void append_words(char *const *words, size_t count, const char *lead, struct buffer *out)
{
	_cleanup_(listing_end) struct listing listing = { out, lead, 0 };

	for (size_t i = 0; i < count; i++)
		listing_add(&listing, words[i]);
}

static void find_remote_effects(const struct egress_rule *rule, struct exposure *out)
{
	const Terms__Terms *terms = rule->broker;

	for (size_t i = 0; terms->git && i < terms->git->n_repositories; i++) {
		const Terms__Repository *entry = terms->git->repositories[i];
		_cleanup_buffer_ struct buffer refs = {};

		remarks_add(&out->reads, "broker", &rule->place, "the repository %s at %s",
		            entry->name, rule->name);
		append_words(entry->refs, entry->n_refs, "", &refs);
		if (refs.size)
			remarks_add(&out->changes, "broker", &rule->place, "%s of %s at %s",
			            refs.data, entry->name, rule->name);
	}
	for (size_t i = 0; terms->mcp && i < terms->mcp->n_tools; i++) {
		const Terms__Tool *tool = terms->mcp->tools[i];

		remarks_add(tool->effect == TERMS__EFFECT__EFFECT_READ ? &out->reads
		                                                       : &out->changes,
		            "broker", &rule->place, "what the tool %s at %s can%s", tool->name,
		            rule->name, tool->approve ? ", once a person approves" : "");
	}
	if (terms->ssh)
		remarks_add(&out->changes, "broker", &rule->place,
		            "all that an SSH login to %s can", rule->name);
	if (terms->credential && terms_take_any_request(terms))
		remarks_add(&out->changes, "broker", &rule->place,
		            "all that the credential for %s can", rule->name);
}

static void append_terms(const Terms__Terms *terms, struct buffer *out)
{
	buffer_printf(out, ", through the broker");
	if (terms->credential) {
		_cleanup_free_ char *secret =
			words_for_secret(terms->credential->secret, terms->credential->from_file);

		buffer_printf(out, ", with %s", secret);
	}
	append_words(terms->requests, terms->n_requests, ": ", out);
}

static void find_send(const struct policy *policy, const struct egress_rule *rule,
                      struct remarks *out)
{
	const struct upload_budget *budget =
		rule->name ? policy_name_budget(policy, rule->name) : NULL;
	_cleanup_free_ char *destination = words_for_destination(rule);
	const char *risk = host_upload_risk(rule->name);
	_cleanup_buffer_ struct buffer text = {};
	uint64_t most = budget ? budget->bytes : UINT64_MAX;

	buffer_printf(&text, "%s", destination);
	if (policy_rule_is_brokered(rule)) {
		append_terms(rule->broker, &text);
		most = MIN(most, rule->broker->upload_bytes ?: most);
	} else if (risk) {
		buffer_printf(&text, ", where %s", risk);
	}
	if (most != UINT64_MAX)
		buffer_printf(&text, "; %s at most", amount_of_bytes(most).text);
	remarks_add(out, "egress.allow", &rule->place, "%s", text.data);
}

static void find_service(const struct service_entry *entry, struct remarks *out)
{
	_cleanup_buffer_ struct buffer clients = {};

	service_entry_describe_clients(entry, &clients);
	remarks_add(out, "ingress.services", &entry->place, "%s, as clients of '%s' on port %u",
	            clients.data, entry->name, entry->port);
}

static void find_in_stage(const struct policy *stage, struct exposure *out)
{
	if (stage->settings.egress_action == ACTION_AUDIT)
		remarks_add(&out->sends, "egress.on_violation", NULL,
		            "every public address, in audit mode");
	for (size_t i = 0; i < stage->egress_count; i++) {
		find_send(stage, &stage->egress[i], &out->sends);
		if (stage->egress[i].broker)
			find_remote_effects(&stage->egress[i], out);
	}
	warn_of_shadowed_rules(stage, &out->warnings);
	warn_of_exfiltration(stage, &out->warnings);
}

static void set_phase(struct exposure *exposure, const char *phase)
{
	exposure->reads.phase = exposure->changes.phase = phase;
	exposure->sends.phase = exposure->warnings.phase = phase;
}

void policy_find_exposure(const struct policy *policy, struct exposure *out)
{
	find_reads(policy, &out->reads);
	find_changes(policy, &out->changes);
	for (size_t i = 0; i < policy->state.count; i++)
		find_state(&policy->state.items[i], out);
	for (size_t i = 0; i < policy->models.count; i++)
		remarks_add(&out->reads, "models", &policy->models.items[i].place, "the model %s",
		            policy->models.items[i].name);
	for (size_t i = 0; i < policy->published_count; i++) {
		const struct published_port *entry = &policy->published[i];

		remarks_add(&out->sends, "ingress.publish", &entry->place,
		            "whoever connects to port %u of %s", entry->host_port,
		            address_format(&entry->address).text);
	}
	for (size_t i = 0; i < policy->services.count; i++)
		find_service(&policy->services.entries[i], &out->sends);
	if (policy->asks)
		remarks_add(&out->sends, "egress.on_violation", NULL,
		            "any public name that a person approves");
	for (size_t i = 0; i < policy_stage_count(policy); i++) {
		set_phase(out, policy->phase_count ? policy->phases[i].name : NULL);
		find_in_stage(policy_stage(policy, i), out);
	}
	set_phase(out, NULL);
	warn_of_shadowed_paths(policy, &out->warnings);
}

void exposure_free(struct exposure *exposure)
{
	remarks_free(&exposure->reads);
	remarks_free(&exposure->changes);
	remarks_free(&exposure->sends);
	remarks_free(&exposure->warnings);
}
