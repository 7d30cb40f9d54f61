/* SPDX-License-Identifier: Apache-2.0 */
#include "policy-compiler/review/shared_hosts.h"

#include <fnmatch.h>
#include <stddef.h>

#include "base/macro.h"

#define PUSH "anyone can push to a repository of their own"
#define PUBLISH "anyone can publish a package"
#define STORE "anyone can upload to a bucket of their own"
#define PASTE "anyone can paste a text"
#define POST "anyone can post to a channel of their own"
#define OWN_KEY "anyone can upload under an API key of their own"
#define SERVE "anyone can run a server"
#define FETCH "it fetches any address that a path names"

static const struct shared_host {
	const char *pattern;
	const char *upload;
	bool serves_strangers;
} hosts[] = {
	{ "github.com", PUSH, true },
	{ "api.github.com", PUSH, true },
	{ "gist.github.com", PASTE, true },
	{ "ssh.github.com", PUSH, true },
	{ "uploads.github.com", PUSH, false },
	{ "codeload.github.com", NULL, true },
	{ "*.githubusercontent.com", NULL, true },
	{ "gitlab.com", PUSH, true },
	{ "bitbucket.org", PUSH, true },
	{ "codeberg.org", PUSH, true },
	{ "dev.azure.com", PUSH, true },
	{ "huggingface.co", PUSH, true },
	{ "registry.npmjs.org", PUBLISH, true },
	{ "registry.yarnpkg.com", PUBLISH, true },
	{ "pypi.org", NULL, true },
	{ "files.pythonhosted.org", NULL, true },
	{ "upload.pypi.org", PUBLISH, false },
	{ "test.pypi.org", PUBLISH, true },
	{ "crates.io", PUBLISH, true },
	{ "*.crates.io", NULL, true },
	{ "rubygems.org", PUBLISH, true },
	{ "proxy.golang.org", FETCH, true },
	{ "sum.golang.org", FETCH, false },
	{ "repo.maven.apache.org", NULL, true },
	{ "repo1.maven.org", NULL, true },
	{ "registry-1.docker.io", PUBLISH, true },
	{ "ghcr.io", PUBLISH, true },
	{ "quay.io", PUBLISH, true },
	{ "registry.ollama.ai", PUBLISH, true },
	{ "ollama.com", PUBLISH, true },
	{ "storage.googleapis.com", STORE, true },
	{ "www.googleapis.com", STORE, true },
	{ "s3.amazonaws.com", STORE, true },
	{ "s3[.-]*.amazonaws.com", STORE, true },
	{ "pastebin.com", PASTE, true },
	{ "webhook.site", PASTE, true },
	{ "slack.com", POST, true },
	{ "hooks.slack.com", POST, false },
	{ "discord.com", POST, true },
	{ "api.telegram.org", POST, true },
	{ "sentry.io", OWN_KEY, false },
	{ "*.sentry.io", OWN_KEY, false },
	{ "*.datadoghq.com", OWN_KEY, false },
	{ "api.anthropic.com", OWN_KEY, false },
	{ "claude.ai", OWN_KEY, false },
	{ "api.openai.com", OWN_KEY, false },
	{ "chatgpt.com", OWN_KEY, false },
	{ "generativelanguage.googleapis.com", OWN_KEY, false },
	{ "cloudcode-pa.googleapis.com", OWN_KEY, false },
	{ "*.workers.dev", SERVE, true },
	{ "*.vercel.app", SERVE, true },
	{ "*.ngrok*.app", SERVE, true },
	{ "*.trycloudflare.com", SERVE, true },
};

static const struct shared_host *find(const char *name)
{
	static const struct shared_host unknown;

	for (size_t i = 0; name && i < ARRAY_SIZE(hosts); i++)
		if (!fnmatch(hosts[i].pattern, name, 0))
			return &hosts[i];
	return &unknown;
}

const char *host_upload_risk(const char *name)
{
	return find(name)->upload;
}

bool host_serves_strangers(const char *name)
{
	return find(name)->serves_strangers;
}
