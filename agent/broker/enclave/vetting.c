/* SPDX-License-Identifier: Apache-2.0 */
/* Each field is copied by name, so that one which is added later stays out until it is vetted. */
#include "agent/broker/enclave/vetting.h"

#include <string.h>

#include "agent/secret/binding.h"
#include "policy-compiler/terms.h"
#include "policy-compiler/values.h"

#define PORTS_MAX 64
#define HONEYTOKENS_MAX 256
#define TEXT_MAX 1024

int vetting_find_secret(const struct secret_sources *sources, const char *name, struct error *err)
{
	for (size_t i = 0; i < sources->count; i++)
		if (!strcmp(sources->items[i]->name, name))
			return (int)i;
	return error_set(err, ENOENT, "it has no secret '%.80s'", name);
}

static bool are_texts(char *const *texts, size_t count, size_t most)
{
	for (size_t i = 0; i < count; i++)
		if (!*texts[i] || strlen(texts[i]) > TEXT_MAX)
			return false;
	return count <= most;
}

/* Patterns are intersected and matched soundly only in their one spelling. */
static bool are_patterns(struct requests patterns)
{
	if (!are_texts(patterns.items, patterns.count, REQUESTS_MAX))
		return false;
	for (size_t i = 0; i < patterns.count; i++) {
		_cleanup_buffer_ struct buffer normal = {};

		if (policy_parse_request(patterns.items[i], &normal, NULL) < 0 ||
		    strcmp(normal.data, patterns.items[i]) != 0)
			return false;
	}
	return true;
}

static bool is_git(const Terms__Git *git)
{
	for (size_t i = 0; i < git->n_repositories; i++) {
		const Terms__Repository *entry = git->repositories[i];

		if (!are_texts(&entry->name, 1, 1) ||
		    !are_texts(entry->refs, entry->n_refs, SIZE_MAX) ||
		    !are_texts(entry->marked, entry->n_marked, SIZE_MAX) ||
		    !are_texts(entry->options, entry->n_options, SIZE_MAX))
			return false;
	}
	return true;
}

static bool is_credential(const Terms__Credential *credential)
{
	return (unsigned int)credential->scheme <= TERMS__SCHEME__SCHEME_BASIC &&
	       strlen(credential->user) <= TEXT_MAX && strlen(credential->env) <= TEXT_MAX;
}

static bool is_well_formed(const Broker__Route *wish, const Terms__Terms *terms)
{
	char name[NAME_SIZE];

	for (size_t i = 0; i < wish->n_ports; i++)
		if (!wish->ports[i] || wish->ports[i] > UINT16_MAX)
			return false;
	return wish->n_ports && wish->n_ports <= PORTS_MAX &&
	       !policy_parse_name(wish->name, name, NULL) && !strcmp(name, wish->name) &&
	       !!terms->credential + !!terms->ssh == !!*wish->secret &&
	       are_patterns(TERMS_REQUESTS(terms, requests)) &&
	       are_patterns(TERMS_REQUESTS(terms, approve)) &&
	       are_patterns(TERMS_REQUESTS(terms, anonymous)) &&
	       (!terms->credential || is_credential(terms->credential)) &&
	       (!terms->git || is_git(terms->git));
}

static Terms__Terms *copy_terms(const Terms__Terms *wish, struct arena *arena)
{
	Terms__Terms *terms = TERMS_NEW(arena, Terms__Terms, TERMS__TERMS);

	terms->credential = wish->credential;
	terms->requests = wish->requests;
	terms->n_requests = wish->n_requests;
	terms->approve = wish->approve;
	terms->n_approve = wish->n_approve;
	terms->anonymous = wish->anonymous;
	terms->n_anonymous = wish->n_anonymous;
	terms->ca_file = wish->ca_file;
	terms->rate = wish->rate;
	terms->upload_bytes = wish->upload_bytes;
	terms->git = wish->git;
	terms->ssh = wish->ssh;
	return terms;
}

/* The host picks the address anyway. What binds a secret is the name in the certificate. */
static int bind_secret(const struct secret_sources *sources, Broker__Route *route,
                       struct arena *arena, struct error *err)
{
	struct port_range ports[PORTS_MAX];
	const struct egress_rule rule = { .name = route->name,
		                          .ports = ports,
		                          .port_count = route->n_ports,
		                          .broker = route->terms };
	const Corpoclaw__SecretSource *source;
	int r = vetting_find_secret(sources, route->secret, err);

	for (size_t i = 0; i < route->n_ports; i++)
		ports[i] = (struct port_range){ route->ports[i], route->ports[i] };
	r = r < 0 ? r : secret_binding_find(sources, &rule, route->secret, "", &source, err);
	if (r < 0)
		return r;
	if (route->roots.len || *route->terms->ca_file)
		return error_set(err, EPERM, "it takes no CA from the host for secret '%s'",
		                 source->name);
	return secret_binding_narrow(source, arena, route->terms, err);
}

static int make_route(const struct secret_sources *sources, const Broker__Route *wish,
                      struct arena *arena, Broker__Route *route, struct error *err)
{
	if (!wish->terms || !is_well_formed(wish, wish->terms))
		return error_set(err, EINVAL, "a route is malformed");
	route->terms = copy_terms(wish->terms, arena);
	/* Left out in silence, a term that forbids would allow. */
	if (terms_compare(route->terms, wish->terms))
		return error_set(err, EOPNOTSUPP, "the rule for %s has terms that it does not hold",
		                 wish->name);
	route->name = wish->name;
	route->ports = wish->ports;
	route->n_ports = wish->n_ports;
	route->rule = wish->rule;
	route->roots = wish->roots;
	route->secret = wish->secret;
	route->stays_open = wish->stays_open;
	route->has_labels = wish->has_labels;
	return *route->secret ? bind_secret(sources, route, arena, err) : 0;
}

int vetting_make_plan(const struct secret_sources *sources, const Broker__Plan *wish,
                      struct arena *arena, Broker__Plan **out, struct error *err)
{
	Broker__Plan *plan = *out = TERMS_NEW(arena, Broker__Plan, BROKER__PLAN);
	int r = 0;

	if (wish->token_key.len || wish->system_roots.len)
		return error_set(err, EPERM, "it takes no token key and no roots from the host");
	if (wish->n_routes > VETTED_ROUTES_MAX ||
	    !are_texts(wish->honeytokens, wish->n_honeytokens, HONEYTOKENS_MAX))
		return error_set(err, E2BIG, "a plan has %d rules and %d honeytokens at most",
		                 VETTED_ROUTES_MAX, HONEYTOKENS_MAX);
	plan->sandbox = wish->sandbox;
	plan->task = wish->task;
	plan->honeytokens = wish->honeytokens;
	plan->n_honeytokens = wish->n_honeytokens;
	plan->routes = arena_alloc(arena, wish->n_routes * sizeof(void *));
	for (size_t i = 0; !r && i < wish->n_routes; i++) {
		plan->routes[plan->n_routes++] = TERMS_NEW(arena, Broker__Route, BROKER__ROUTE);
		r = make_route(sources, wish->routes[i], arena, plan->routes[i], err);
	}
	return r;
}
