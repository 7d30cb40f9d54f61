/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/identity/settings.h"

#include "agent/identity/authority.h"
#include "agent/identity/name.h"
#include "base/message.h"
#include "policy-compiler/values.h"

#define HOUR_MS UINT64_C(3600000)
#define SVID_LIFETIME_MIN_MS 2000 /* a certificate counts whole seconds */
#define SVID_LIFETIME_MAX_MS (24 * HOUR_MS)
#define AUTHORITY_LIFETIME_MS (HOUR_MS * 24 * 365)

static int parse_svid_lifetime(const char *text, uint64_t *ms, struct error *err)
{
	int r = policy_parse_duration(text, ms, err);

	if (!r && (*ms < SVID_LIFETIME_MIN_MS || *ms > SVID_LIFETIME_MAX_MS))
		return error_set(err, EINVAL, "'%s' is not from two seconds to a day", text);
	return r;
}

static char *read_path(struct draft *draft, const struct node *parent, const struct node *node,
                       const char *what)
{
	const char *path = node ? node_text(draft, node, what) : "";

	if (!node)
		draft_fail(draft, &parent->place, "%s is missing", what);
	else if (*path != '/')
		draft_fail(draft, &node->place, "%s needs a full path, starting with '/'", what);
	return (char *)path;
}

static void read_intermediate(struct draft *draft, const struct node *node,
                              Corpoclaw__IdentitySettings *out)
{
	const struct node *chain = NULL, *key = NULL, *bundle = NULL;

	NODE_FIELDS(draft, node, "'intermediate'", { "chain", &chain }, { "key", &key },
	            { "bundle", &bundle });
	out->chain_file = read_path(draft, node, chain, "'chain'");
	out->key_file = read_path(draft, node, key, "'key'");
	out->bundle_file = read_path(draft, node, bundle, "'bundle'");
}

static bool ends_with_port(const char *address)
{
	const char *colon = strrchr(address, ':');
	unsigned long port = colon ? strtoul(colon + 1, NULL, 10) : 0;

	return port && port <= UINT16_MAX && colon != address &&
	       !colon[1 + strspn(colon + 1, DIGITS)] && !strpbrk(address, "/ ");
}

static void read_spire(struct draft *draft, const struct node *node,
                       Corpoclaw__IdentitySettings *out)
{
	const struct node *server = NULL, *socket = NULL;

	NODE_FIELDS(draft, node, "'spire'", { "server", &server }, { "socket", &socket });
	if (server)
		out->spire_server = (char *)node_text(draft, server, "'server'");
	if (!ends_with_port(out->spire_server))
		draft_fail(draft, &(server ?: node)->place,
		           "'server' needs a host and a port, such as spire.example.com:8081");
	out->spire_socket = read_path(draft, node, socket, "'socket'");
}

static void read_lifetimes(struct draft *draft, const struct node *svid,
                           const struct node *authority, Corpoclaw__IdentitySettings *out)
{
	out->svid_lifetime_ms = HOUR_MS;
	out->authority_lifetime_ms = AUTHORITY_LIFETIME_MS;
	if (svid)
		NODE_PARSE(draft, svid, "'svid_lifetime'", parse_svid_lifetime,
		           &out->svid_lifetime_ms);
	if (authority &&
	    NODE_PARSE(draft, authority, "'ca_lifetime'", policy_parse_duration,
	               &out->authority_lifetime_ms) &&
	    out->authority_lifetime_ms < SIGNER_SHARES * out->svid_lifetime_ms)
		draft_fail(draft, &authority->place,
		           "'ca_lifetime' must be at least %d times 'svid_lifetime'",
		           SIGNER_SHARES);
}

Corpoclaw__IdentitySettings *identity_settings_read(struct draft *draft, const struct node *node)
{
	const struct node *domain = NULL, *svid = NULL, *authority = NULL, *files = NULL,
			  *spire = NULL;
	Corpoclaw__IdentitySettings settings = CORPOCLAW__IDENTITY_SETTINGS__INIT;
	_cleanup_free_ char *name = NULL;

	NODE_FIELDS(draft, node, "'identity'", { "trust_domain", &domain },
	            { "svid_lifetime", &svid }, { "ca_lifetime", &authority },
	            { "intermediate", &files }, { "spire", &spire });
	if (domain)
		NODE_PARSE(draft, domain, "'trust_domain'", spiffe_parse_trust_domain, &name);
	settings.trust_domain = name ?: TRUST_DOMAIN_DEFAULT;
	read_lifetimes(draft, svid, authority, &settings);
	if (!!authority + !!files + !!spire > 1)
		draft_fail(draft, &node->place,
		           "keep one of 'ca_lifetime', 'intermediate' and 'spire': each is for "
		           "another CA");
	if ((files || spire) && !domain)
		draft_fail(draft, &node->place, "'trust_domain' is missing; name that of your CA");
	if (files)
		read_intermediate(draft, files, &settings);
	if (spire)
		read_spire(draft, spire, &settings);
	return message_copy(&settings.base);
}
