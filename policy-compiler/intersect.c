/* SPDX-License-Identifier: Apache-2.0 */
#include <inttypes.h>
#include <stdarg.h>

#include "base/alloc.h"
#include "policy-compiler/confidential.h"
#include "policy-compiler/gpu.h"
#include "policy-compiler/meeting.h"
#include "policy-compiler/models.h"
#include "policy-compiler/range.h"
#include "policy-compiler/services.h"
#include "policy-compiler/state.h"

#define CUT_SIZE_MAX 1024

void meeting_cut(struct meeting *meeting, const char *format, ...)
{
	struct bounding *bounding = meeting->bounding;
	char text[CUT_SIZE_MAX];
	va_list arguments;

	if (bounding->cut_count == BOUND_CUTS_LISTED) {
		bounding->unlisted++;
		return;
	}
	va_start(arguments, format);
	vsnprintf(text, sizeof(text), format, arguments);
	va_end(arguments);
	bounding->cuts[bounding->cut_count++] = arena_string(meeting->draft->kept, text);
}

static enum action stricter(struct meeting *meeting, const char *section, enum action asked,
                            enum action bound)
{
	if (asked < bound)
		meeting_cut(meeting, "%s.on_violation: %s becomes %s", section,
		            policy_action_name(asked), policy_action_name(bound));
	return MAX(asked, bound);
}

static bool both(struct meeting *meeting, const char *setting, bool asked, bool bound)
{
	if (asked && !bound)
		meeting_cut(meeting, "%s is left out", setting);
	return asked && bound;
}

static uint64_t lower(struct meeting *meeting, const char *key, const char *unit, uint64_t asked,
                      uint64_t bound)
{
	if (bound && asked > bound)
		meeting_cut(meeting, "limits.%s is lowered to %" PRIu64 "%s", key, bound, unit);
	return asked && bound ? MIN(asked, bound) : asked | bound;
}

static void meet_limits(struct meeting *meeting, struct policy_limits *out)
{
	const struct policy_limits *a = &meeting->asked->limits, *b = &meeting->bound->limits;

	out->millicpus = lower(meeting, "cpus", " thousandths", a->millicpus, b->millicpus);
	out->memory_bytes = lower(meeting, "memory", " bytes", a->memory_bytes, b->memory_bytes);
	out->pids = lower(meeting, "pids", "", a->pids, b->pids);
	out->disk_bytes = lower(meeting, "disk", " bytes", a->disk_bytes, b->disk_bytes);
	out->time_ms = lower(meeting, "time", " ms", a->time_ms, b->time_ms);
	out->time_place = out->time_ms == b->time_ms ? b->time_place : a->time_place;
}

static void meet_approvals(struct meeting *meeting, struct policy *out)
{
	const struct policy *a = meeting->asked, *b = meeting->bound;
	bool longer = policy_approval_ms(a) > policy_approval_ms(b);

	out->approval_ms = longer ? b->approval_ms : a->approval_ms;
	if (longer && a->approval_ms)
		meeting_cut(meeting, "approvals.timeout is lowered to %" PRIu64 " ms",
		            policy_approval_ms(b));
}

static void meet_settings(struct meeting *meeting, struct policy *out)
{
	const struct policy *a = meeting->asked, *b = meeting->bound;

	out->name = a->name;
	out->path = a->path;
	/* `internal` would let `auto` choose runc, so a bound never hands it out. */
	out->trust = b->trust >= TRUST_AGENT ? MAX(a->trust, b->trust) : a->trust;
	if (a->trust && a->trust != out->trust)
		meeting_cut(meeting, "trust becomes %s",
		            out->trust == TRUST_AGENT ? "agent" : "untrusted");
	out->requirements = a->requirements | b->requirements;
	out->settings.egress_action =
		a->asks ? MAX(ACTION_DENY, b->settings.egress_action)
			: stricter(meeting, "egress", a->settings.egress_action,
	                           b->settings.egress_action);
	out->asks = both(meeting, "egress.on_violation: ask", a->asks,
	                 b->settings.egress_action != ACTION_KILL);
	out->files_action = stricter(meeting, "files", a->files_action, b->files_action);
	out->exec_action = stricter(meeting, "exec", a->exec_action, b->exec_action);
	out->modules_action = stricter(meeting, "kernel", a->modules_action, b->modules_action);
	out->settings.socket_families = a->settings.socket_families & b->settings.socket_families;
	meeting->draft->has_socket_families = true;
	if (out->settings.socket_families != a->settings.socket_families)
		meeting_cut(meeting, "kernel.socket_families keeps only those that the bound has");
	out->privileged = both(meeting, "kernel.privileged", a->privileged, b->privileged);
	out->privileged_place = a->privileged_place;
	out->live_workspace =
		both(meeting, "workspace.mode: live", a->live_workspace, b->live_workspace);
	meet_limits(meeting, &out->limits);
	meet_approvals(meeting, out);
}

static int compare_with_variable(const void *name, const void *variable)
{
	return strcmp(name, ((const struct policy_variable *)variable)->name);
}

const struct policy_variable *policy_find_variable(const struct policy *policy, const char *name)
{
	if (!policy->environment_count)
		return NULL;
	return bsearch(name, policy->environment, policy->environment_count,
	               sizeof(*policy->environment), compare_with_variable);
}

/* The values are the caller's own, so a bound that passes none has no say in which. */
static void meet_environment(struct meeting *meeting)
{
	const struct policy *bound = meeting->bound;
	struct draft *draft = meeting->draft;
	bool limited = false;

	for (size_t i = 0; i < bound->environment_count; i++)
		limited |= !bound->environment[i].value;
	for (size_t i = 0; i < meeting->asked->environment_count; i++) {
		struct policy_variable variable = meeting->asked->environment[i];
		const struct policy_variable *listed = policy_find_variable(bound, variable.name);

		if (limited && !listed && !variable.value) {
			meeting_cut(meeting, "env.pass: %s is left out", variable.name);
			continue;
		}
		if (listed && listed->value) {
			if (!variable.value || strcmp(variable.value, listed->value) != 0)
				meeting_cut(meeting, "env: %s gets the bound's value",
				            variable.name);
			variable = *listed;
		}
		*ARRAY_PUSH(draft->variables, draft->variable_count) =
			(struct draft_variable){ .variable = variable };
	}
}

bool listener_covers(const struct address *listener, const struct address *address)
{
	bool ipv4 = address_is_ipv4(listener);
	struct address any = ipv4 ? address_from_ipv4(0) : (struct address){};

	return address_equal(listener, address) ||
	       (address_equal(listener, &any) && address_is_ipv4(address) == ipv4);
}

/* Of the addresses that the bound gives this entry's ports, adds the entry's own or those in it. */
static bool publish(struct meeting *meeting, const struct published_port *entry, bool whole)
{
	const struct policy *bound = meeting->bound;
	size_t listed = bound->published_count;

	for (size_t i = 0; i < listed + bound->permit.listener_count; i++) {
		const struct published_port *twin = i < listed ? &bound->published[i] : NULL;
		const struct permitted_listener *range =
			twin ? NULL : &bound->permit.listeners[i - listed];
		struct published_port part = *entry;

		if (twin ? twin->port != entry->port || twin->host_port != entry->host_port
		         : entry->host_port < range->ports.first ||
		                    entry->host_port > range->ports.last)
			continue;
		part.address = twin ? twin->address : range->address;
		if (whole && listener_covers(&part.address, &entry->address)) {
			draft_publish(meeting->draft, entry);
			return true;
		}
		if (!whole && listener_covers(&entry->address, &part.address))
			draft_publish(meeting->draft, &part);
	}
	return false;
}

static void meet_ingress(struct meeting *meeting)
{
	for (size_t i = 0; i < meeting->asked->published_count; i++) {
		const struct published_port *entry = &meeting->asked->published[i];
		size_t before = meeting->draft->policy->published_count;
		_cleanup_buffer_ struct buffer text = {};

		if (publish(meeting, entry, true))
			continue;
		publish(meeting, entry, false);
		policy_describe_published_port(entry, &text);
		meeting_cut(meeting, "%s %s", text.data,
		            before == meeting->draft->policy->published_count
		                    ? "is left out"
		                    : "listens only on the bound's address");
	}
}

static void meet_policies(struct draft *draft, struct policy *asked, struct policy *bound,
                          const char *role)
{
	struct meeting meeting = { .draft = draft, .asked = asked, .bound = bound };

	draft->policy->bounding = meeting.bounding =
		arena_alloc(draft->kept, sizeof(*meeting.bounding));
	*meeting.bounding = (struct bounding){ .role = arena_string(draft->kept, role),
		                               .asked = asked,
		                               .bound = bound };
	meet_settings(&meeting, draft->policy);
	meet_egress(&meeting);
	meet_ingress(&meeting);
	meet_services(&meeting);
	meet_paths(&meeting);
	meet_gpu(&meeting);
	meet_environment(&meeting);
	meet_detect(&meeting);
	meet_state(&meeting);
	meet_confidential(&meeting);
	meet_models(&meeting);
	if (!draft->failed)
		draft_finish(draft);
}

static void meet_phases(struct draft *whole)
{
	struct policy *out = whole->policy;
	const struct bounding *bounding = out->bounding;
	const struct policy *asked = bounding->asked;

	if (bounding->bound->phase_count)
		draft_fail(whole, &bounding->bound->phases->place,
		           "%s bounds every phase, and cannot have phases of its own",
		           bounding->role);
	out->phases = arena_alloc(whole->kept, asked->phase_count * sizeof(*out->phases));
	for (size_t i = 0; i < asked->phase_count && !whole->failed; i++) {
		_cleanup_(draft_free) struct draft draft;

		draft_init(&draft, whole->err);
		meet_policies(&draft, asked->phases[i].policy, bounding->bound, bounding->role);
		whole->failed = draft.failed;
		if (!draft.failed)
			policy_set_digest(draft.policy);
		draft.policy->whole = out;
		out->phases[i] = asked->phases[i];
		out->phases[out->phase_count++].policy = TAKE_PTR(draft.policy);
	}
}

int policy_intersect(struct policy **policy, struct policy *bound, const char *role,
                     struct error *err)
{
	_cleanup_(draft_free) struct draft draft;

	draft_init(&draft, err);
	meet_policies(&draft, TAKE_PTR(*policy), bound, role);
	meet_phases(&draft);
	if (draft.failed)
		return -EINVAL;
	policy_set_digest(draft.policy);
	*policy = TAKE_PTR(draft.policy);
	return 0;
}
