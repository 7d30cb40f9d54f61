/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/broker/proxy/authority.h"

#include <openssl/err.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>

#include "agent/identity/certificate.h"
#include "base/alloc.h"
#include "base/openssl.h"

/* A guest's clock may be behind. Some clients refuse a leaf that lasts more than 398 days. */
#define BACKDATED_DAYS 7
#define VALID_DAYS 390

struct extension {
	int nid;
	const char *value;
};

struct leaf {
	char *name;
	X509 *certificate; /* made when it is first needed */
};

static EVP_PKEY *root_key, *leaf_key;
static X509 *root;
static struct buffer root_pem;
static struct leaf *leaves;
static size_t leaf_count;

/* The subject has no common name, which some verifiers would hold against the constraints. */
static X509 *issue(EVP_PKEY *key, const char *unit, const struct extension *extensions)
{
	_cleanup_(X509_freep) X509 *certificate = certificate_new(key);
	bool good = certificate && certificate_add_to_subject(certificate, "OU", unit) &&
	            X509_set_issuer_name(certificate, X509_get_subject_name(root ?: certificate)) &&
	            X509_time_adj_ex(X509_getm_notBefore(certificate), -BACKDATED_DAYS, 0, NULL) &&
	            X509_time_adj_ex(X509_getm_notAfter(certificate), VALID_DAYS, 0, NULL);

	for (; good && extensions->value; extensions++)
		good = certificate_add_extension(certificate, root ?: certificate, extensions->nid,
		                                 extensions->value);
	return good && X509_sign(certificate, root_key, EVP_sha256()) ? TAKE_PTR(certificate)
	                                                              : NULL;
}

static bool make_root(const char *sandbox, const char *constraints)
{
	const struct extension extensions[] = {
		{ NID_basic_constraints, "critical,CA:TRUE,pathlen:0" },
		{ NID_key_usage, "critical,keyCertSign,cRLSign" },
		{ NID_subject_key_identifier, "hash" },
		{ NID_name_constraints, constraints },
		{},
	};
	_cleanup_free_ char *unit = xasprintf("Broker of sandbox %.40s", sandbox);

	root_key = EVP_EC_gen("P-256");
	leaf_key = EVP_EC_gen("P-256");
	if (!root_key || !leaf_key || !(root = issue(root_key, unit, extensions)))
		return false;
	certificate_append_pem(root, &root_pem);
	return true;
}

static struct leaf *find_leaf(const char *name)
{
	for (size_t i = 0; i < leaf_count; i++)
		if (!strcmp(leaves[i].name, name))
			return &leaves[i];
	return NULL;
}

int authority_cover(const Broker__Plan *plan, struct error *err)
{
	_cleanup_buffer_ struct buffer constraints = {};

	buffer_printf(&constraints, "critical,excluded;IP:0.0.0.0/0.0.0.0,excluded;IP:::/::");
	for (size_t i = 0; i < plan->n_routes; i++) {
		const Broker__Route *route = plan->routes[i];

		if ((route->terms && route->terms->ssh) || find_leaf(route->name))
			continue;
		if (root)
			return error_set(err, EPERM,
			                 "the authority that this sandbox trusts cannot vouch for "
			                 "%s; a new brokered name needs a new sandbox",
			                 route->name);
		ARRAY_PUSH(leaves, leaf_count)->name = xstrdup(route->name);
		buffer_printf(&constraints, ",permitted;DNS:%s", route->name);
	}
	if (!leaf_count)
		buffer_printf(&constraints, ",permitted;DNS:invalid");
	if (!root && !make_root(plan->sandbox, constraints.data))
		return error_set(err, EIO, "cannot make a certificate authority: %s",
		                 ERR_reason_error_string(ERR_get_error()) ?: "no reason given");
	return 0;
}

const struct buffer *authority_pem(void)
{
	return &root_pem;
}

static X509 *make_leaf(const char *name)
{
	_cleanup_free_ char *alternative = xasprintf("DNS:%s", name);
	const struct extension extensions[] = {
		{ NID_basic_constraints, "critical,CA:FALSE" },
		{ NID_key_usage, "critical,digitalSignature" },
		{ NID_ext_key_usage, "serverAuth" },
		{ NID_subject_key_identifier, "hash" },
		{ NID_authority_key_identifier, "keyid:always" },
		{ NID_subject_alt_name, alternative },
		{},
	};

	return issue(leaf_key, "Brokered host", extensions);
}

bool authority_dress(SSL *ssl, const char *name)
{
	struct leaf *leaf = find_leaf(name);

	if (leaf && !leaf->certificate)
		leaf->certificate = make_leaf(name);
	return leaf && leaf->certificate &&
	       SSL_use_cert_and_key(ssl, leaf->certificate, leaf_key, NULL, 1);
}
