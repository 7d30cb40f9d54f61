/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/broker/plan_draft.h"

#include "agent/broker/broker.h"
#include "agent/enclave/link.h"
#include "agent/sandbox/supervisor.h"
#include "agent/secret/binding.h"
#include "base/alloc.h"
#include "policy-compiler/labelled.h"
#include "policy-compiler/terms.h"

void plan_draft_free(struct plan_draft *draft)
{
	arena_free(&draft->arena);
	buffer_free(&draft->system_roots);
	free(draft);
}

static int want_file(struct plan_draft *draft, const char *path, bool is_callers,
                     enum secret_form form, struct held_secret **out, struct error *err)
{
	Corpoclaw__SecretSource source = CORPOCLAW__SECRET_SOURCE__INIT;

	source.file = (char *)path;
	return custody_want(&draft->supervisor->broker->custody, &source, is_callers, form, out,
	                    err);
}

/*
 * For a rule's `secret`, or else its `from_file`: checks the operator's binding, and has the value
 * sent to the broker under *name and kept fresh. *source is NULL for a file of the caller's own.
 */
static int want_secret(struct plan_draft *draft, const struct egress_rule *rule, const char *secret,
                       const char *from_file, enum secret_form form,
                       const Corpoclaw__SecretSource **source, char **name, struct error *err)
{
	struct supervisor *supervisor = draft->supervisor;
	const char *dns = supervisor->request->dns;
	struct held_secret *held = NULL;
	int r = secret_binding_find(&supervisor->broker->sources, rule, secret, from_file, source,
	                            err);

	if (r < 0)
		return r;
	if (*source && *dns && strcmp(dns, supervisor->slot.plan->dns) != 0)
		return error_set(err, EPERM,
		                 "CORPOCLAW_DNS could lead secret '%s' to another server; unset it",
		                 (*source)->name);
	r = enclave_check_secret(supervisor, *source, from_file, err);
	if (r < 0)
		return r;
	if (*source && (*source)->enclave) {
		*name = arena_string(&draft->arena, (*source)->name);
		return 0;
	}
	r = *source ? custody_want(&supervisor->broker->custody, *source, false, form, &held, err)
	            : want_file(draft, from_file, true, form, &held, err);
	if (!r)
		*name = held->name;
	return r;
}

static int add_secret(struct plan_draft *draft, const struct egress_rule *rule,
                      Broker__Route *route, const Corpoclaw__SecretSource **source,
                      struct error *err)
{
	const Terms__Credential *credential = rule->broker->credential;
	const Terms__Ssh *ssh = rule->broker->ssh;
	int r = ssh ? want_secret(draft, rule, ssh->secret, ssh->from_file, SECRET_SSH_KEY, source,
	                          &route->secret, err)
	            : want_secret(draft, rule, credential->secret, credential->from_file,
	                          SECRET_FOR_HEADER, source, &route->secret, err);

	if (r < 0 || !*source)
		return r;
	route->terms = arena_copy(&draft->arena, rule->broker, sizeof(*rule->broker));
	r = secret_binding_narrow(*source, &draft->arena, route->terms, err);
	if (!r && terms_compare(route->terms, rule->broker))
		supervisor_notice(draft->supervisor,
		                  "%s gets only the %s that the operator allows for secret '%s'",
		                  rule->name, ssh ? "logins" : "requests", (*source)->name);
	return r;
}

static void add_ports(struct plan_draft *draft, const struct egress_rule *rule,
                      Broker__Route *route)
{
	size_t count = 0;

	for (size_t i = 0; i < rule->port_count; i++)
		count += rule->ports[i].last - rule->ports[i].first + 1;
	route->ports = arena_alloc(&draft->arena, count * sizeof(*route->ports));
	for (size_t i = 0; i < rule->port_count; i++)
		for (uint32_t port = rule->ports[i].first; port <= rule->ports[i].last; port++)
			route->ports[route->n_ports++] = port;
}

static int add_route(struct plan_draft *draft, const struct egress_rule *rule, struct error *err)
{
	Broker__Route *route = TERMS_NEW(&draft->arena, Broker__Route, BROKER__ROUTE);
	struct held_secret **roots = &draft->roots[draft->message.n_routes];
	const Corpoclaw__SecretSource *source = NULL;
	_cleanup_buffer_ struct buffer text = {};
	const char *ca_file;
	int r = draft->supervisor->broker->enclave ? enclave_check_terms(rule->broker, err) : 0;

	if (r < 0)
		return r;
	draft->message.routes[draft->message.n_routes++] = route;
	policy_describe_egress_rule(rule, &text);
	route->rule = arena_string(&draft->arena, text.data);
	route->name = (char *)rule->name;
	route->stays_open = rule->stays_open;
	route->has_labels = policy_name_labels(draft->policy, rule->name) != 0;
	route->terms = (Terms__Terms *)rule->broker;
	add_ports(draft, rule, route);
	if (rule->has_cidr) {
		route->network =
			(ProtobufCBinaryData){ sizeof(rule->network), (uint8_t *)&rule->network };
		route->prefix_bits = rule->prefix_bits;
	}
	if (rule->broker->ssh)
		return add_secret(draft, rule, route, &source, err);
	if (rule->broker->credential)
		r = add_secret(draft, rule, route, &source, err);
	ca_file = source ? source->ca_file : rule->broker->ca_file;
	return r < 0 || !*ca_file ? r
	                          : want_file(draft, ca_file, !source, SECRET_ROOTS, roots, err);
}

static void add_roots(struct plan_draft *draft)
{
	Broker__Plan *plan = &draft->message;

	for (size_t i = 0; i < plan->n_routes; i++) {
		if (draft->roots[i])
			plan->routes[i]->roots =
				message_guarded_bytes(&draft->roots[i]->value.value);
		else if (!draft->supervisor->broker->enclave)
			rootfs_read_host_roots(&draft->system_roots);
	}
	plan->system_roots = message_bytes(draft->system_roots.data ?: "");
}

int plan_draft_make(struct supervisor *supervisor, const struct policy *policy,
                    struct plan_draft **out, struct error *err)
{
	_cleanup_(plan_draft_freep) struct plan_draft *draft = xcalloc(1, sizeof(*draft));
	Broker__Plan *plan = &draft->message;
	int r;

	*draft = (struct plan_draft){ supervisor, policy, .message = BROKER__PLAN__INIT };
	plan->sandbox = supervisor->info.sandbox;
	plan->task = supervisor->info.task;
	plan->dns =
		*supervisor->request->dns ? supervisor->request->dns : supervisor->slot.plan->dns;
	plan->ipv6 = supervisor->slot.link.ipv6;
	plan->token_key = message_guarded_bytes(&supervisor->broker->token_key);
	plan->honeytokens = (char **)honeytoken_needles(supervisor);
	while (plan->honeytokens[plan->n_honeytokens])
		plan->n_honeytokens++;
	plan->routes = arena_alloc(&draft->arena, policy->egress_count * sizeof(void *));
	draft->roots = arena_alloc(&draft->arena, policy->egress_count * sizeof(void *));
	for (size_t i = 0; i < policy->egress_count; i++) {
		const struct egress_rule *rule = &policy->egress[i];

		r = rule->broker ? add_route(draft, rule, err) : 0;
		if (r < 0)
			return error_wrap(err, r, "%s:%u:%u", rule->place.file, rule->place.line,
			                  rule->place.column);
	}
	r = custody_load(&supervisor->broker->custody, err);
	if (r < 0)
		return r;
	add_roots(draft);
	*out = TAKE_PTR(draft);
	return 0;
}
