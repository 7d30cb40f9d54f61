/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/secret/binding.h"

#include "base/alloc.h"
#include "policy-compiler/range.h"
#include "policy-compiler/ssh.h"
#include "policy-compiler/terms.h"
#include "policy-compiler/values.h"

#define ANY_PORT (-1)

/* A server keeps or echoes many another header, and a user could read the secret back from there.
 */
static const char *const usual_headers[] = { "authorization", "x-api-key", "api-key",
	                                     "x-goog-api-key", "private-token" };

static bool is_bound(const Corpoclaw__SecretSource *source, const char *name, int port)
{
	for (size_t i = 0; i < source->n_hosts; i++)
		if (!strcmp(source->hosts[i]->name, name) &&
		    (port == ANY_PORT || port == (int)source->hosts[i]->port))
			return true;
	return false;
}

static int check_destination(const Corpoclaw__SecretSource *source, const struct egress_rule *rule,
                             struct error *err)
{
	struct egress_rule range = {};

	if (!source->ssh != !rule->broker->ssh)
		return error_set(err, EPERM,
		                 source->ssh ? "secret '%s' is an SSH key, and is sent nowhere"
		                             : "the operator has given secret '%s' no 'ssh' logins",
		                 source->name);
	for (size_t i = 0; i < rule->port_count; i++)
		for (int port = rule->ports[i].first; port <= rule->ports[i].last; port++)
			if (!is_bound(source, rule->name, port))
				return error_set(err, EPERM,
				                 "the operator has not bound secret '%s' to %s:%d",
				                 source->name, rule->name, port);
	if (!rule->has_cidr)
		return 0;
	if (!*source->cidr || policy_parse_cidr(source->cidr, &range, NULL) < 0)
		return error_set(
			err, EPERM,
			"'cidr' could lead secret '%s' to another server; remove it, or have "
			"the operator give the secret a 'cidr'",
			source->name);
	if (rule->prefix_bits < range.prefix_bits || !range_contains(&range, &rule->network))
		return error_set(err, EPERM, "secret '%s' may go only to addresses in %s",
		                 source->name, source->cidr);
	return 0;
}

int secret_binding_find(const struct secret_sources *sources, const struct egress_rule *rule,
                        const char *secret, const char *from_file,
                        const Corpoclaw__SecretSource **out, struct error *err)
{
	*out = NULL;
	for (size_t i = 0; i < sources->count; i++) {
		const Corpoclaw__SecretSource *source = sources->items[i];

		if (*secret ? !strcmp(source->name, secret)
		            : !strcmp(source->file, from_file) &&
		                      is_bound(source, rule->name, ANY_PORT)) {
			*out = source;
			return check_destination(source, rule, err);
		}
	}
	if (*secret)
		return error_set(err, ENOENT,
		                 "the agent's configuration has no secret '%s' that this user or "
		                 "tenant may use",
		                 secret);
	return 0;
}

static int check_header(const Corpoclaw__SecretSource *source, const char *header,
                        struct error *err)
{
	if (*source->header && strcmp(source->header, header) != 0)
		return error_set(err, EPERM, "secret '%s' may go only in the header %s, not in %s",
		                 source->name, source->header, header);
	for (size_t i = 0; i < ARRAY_SIZE(usual_headers); i++)
		if (*source->header || !strcmp(usual_headers[i], header))
			return 0;
	return error_set(err, EPERM,
	                 "%s is not a usual header for a credential; have the operator name it as "
	                 "the 'header' of secret '%s'",
	                 header, source->name);
}

static int narrow_requests(const Corpoclaw__SecretSource *source, struct arena *arena,
                           Terms__Terms *terms, struct error *err)
{
	struct requests left = TERMS_REQUESTS(source, requests);
	int r = check_header(source, terms->credential->header, err);

	if (r < 0)
		return r;
	if (*terms->ca_file && strcmp(terms->ca_file, source->ca_file) != 0)
		return error_set(err, EPERM,
		                 "'ca_file' would let another server pass for the one that secret "
		                 "'%s' is bound to; remove it, or have the operator give it there",
		                 source->name);
	if (!left.count)
		return 0;
	if (terms_have_inspector(terms))
		return error_set(
			err, EPERM,
			"secret '%s' is for certain requests only, so it cannot serve a rule "
			"with 'git' or 'mcp'",
			source->name);
	if (terms->n_requests)
		left = requests_common(arena, TERMS_REQUESTS(terms, requests), left);
	if (!left.count)
		return error_set(err, EPERM, "secret '%s' is for none of the rule's requests",
		                 source->name);
	terms->requests = left.items;
	terms->n_requests = left.count;
	return 0;
}

int secret_binding_narrow(const Corpoclaw__SecretSource *source, struct arena *arena,
                          Terms__Terms *terms, struct error *err)
{
	if (!source->ssh)
		return narrow_requests(source, arena, terms, err);
	if (meet_ssh_logins(terms->ssh, source->ssh, arena, &terms->ssh))
		return 0;
	return error_set(err, EPERM, "secret '%s' is for none of the rule's users, or host keys",
	                 source->name);
}
