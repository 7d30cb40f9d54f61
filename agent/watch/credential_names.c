/* SPDX-License-Identifier: Apache-2.0 */
/* docs/taint.md has these lists. */
#include <fnmatch.h>
#include <string.h>

#include "agent/watch/watched.h"

static const char *const credentials[] = {
	"*/.env",
	"*/.env.*",
	"*/id_rsa",
	"*/id_dsa",
	"*/id_ecdsa",
	"*/id_ed25519",
	"*.pem",
	"*.key",
	"*.p12",
	"*.pfx",
	"*.jks",
	"*.keystore",
	"*.kdbx",
	"*.tfstate",
	"*.tfvars",
	"*/.npmrc",
	"*/.pypirc",
	"*/.netrc",
	"*/.pgpass",
	"*/.my.cnf",
	"*/.htpasswd",
	"*/.git-credentials",
	"*/.vault-token",
	"*/credentials",
	"*credentials.json",
	"*/credentials.toml",
	"*/secrets.json",
	"*/secrets.yml",
	"*/secrets.yaml",
	"*/service-account*.json",
	"*/kubeconfig",
	"*/.kube/config",
	"*/.docker/config.json",
	"*/.config/gh/hosts.yml",
};

static const char *const lookalikes[] = {
	"*.example", "*.sample", "*.template", "*.dist", "*cert.pem", "*chain.pem", "*/ca.pem",
};

/* A `*` at the start takes the folders, and any other stays within one name. */
static bool matches(const char *pattern, const char *path)
{
	const char *tail = path + strlen(path);

	for (const char *at = pattern; (at = strchr(at, '/')); at++)
		if (!(tail = memrchr(path, '/', tail - path)))
			return false;
	if (pattern[1] == '/')
		return !fnmatch(pattern + 1, tail, FNM_PATHNAME | FNM_CASEFOLD);
	return !fnmatch(pattern, basename(path), FNM_CASEFOLD);
}

static bool matches_any(const char *const *patterns, size_t count, const char *path)
{
	for (size_t i = 0; i < count; i++)
		if (matches(patterns[i], path))
			return true;
	return false;
}

bool path_looks_like_credential(const char *path)
{
	return matches_any(credentials, ARRAY_SIZE(credentials), path) &&
	       !matches_any(lookalikes, ARRAY_SIZE(lookalikes), path);
}
