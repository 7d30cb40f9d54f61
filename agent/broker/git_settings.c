/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/broker/git_settings.h"

#include "base/alloc.h"
#include "policy-compiler/range.h"
#include "policy-compiler/terms.h"

/* It reads the variable each time, so a process with a narrowed token shows that one. */
#define HELPER "!f() { printf 'username=x\\npassword=%s\\n' \"$CORPOCLAW_TOKEN\"; }; f"
#define PORTS_MAX 8 /* of a rule */

struct settings {
	struct strings *out;
	unsigned long count;
};

static void add(struct settings *settings, const char *section, const char *url, const char *key,
                const char *value)
{
	strings_add(settings->out,
	            xasprintf("GIT_CONFIG_KEY_%lu=%s.%s.%s", settings->count, section, url, key));
	strings_add(settings->out, xasprintf("GIT_CONFIG_VALUE_%lu=%s", settings->count++, value));
}

static bool has_ssh(const struct policy *policy, const char *name)
{
	for (size_t i = 0; i < policy->egress_count; i++)
		if (!policy->egress[i].tls && !strcmp(policy->egress[i].name ?: "", name))
			return true;
	return false;
}

static void add_host(struct settings *settings, const char *name, unsigned int port, bool for_ssh)
{
	_cleanup_free_ char *url = port == HTTPS_PORT ? xasprintf("https://%s/", name)
	                                              : xasprintf("https://%s:%u/", name, port);
	_cleanup_free_ char *short_form = xasprintf("git@%s:", name);
	_cleanup_free_ char *long_form = xasprintf("ssh://git@%s/", name);

	/* The empty one drops the user's own helpers, which could store the token. */
	add(settings, "credential", url, "helper", "");
	add(settings, "credential", url, "helper", HELPER);
	add(settings, "http", url, "proactiveAuth", "basic");
	if (for_ssh) {
		add(settings, "url", url, "insteadOf", short_form);
		add(settings, "url", url, "insteadOf", long_form);
	}
}

void git_settings_list(const struct policy *policy, const char *count, struct strings *out)
{
	struct settings settings = { out, count ? strtoul(count, NULL, 10) : 0 };
	size_t before = out->count;

	for (size_t i = 0; i < policy->egress_count; i++) {
		const struct egress_rule *rule = &policy->egress[i];
		size_t ports = 0;

		if (!rule->name || !rule->broker || !rule->broker->git)
			continue;
		for (size_t j = 0; j < rule->port_count; j++)
			for (unsigned int port = rule->ports[j].first;
			     port <= rule->ports[j].last && ports++ < PORTS_MAX; port++)
				add_host(&settings, rule->name, port,
				         port == HTTPS_PORT && !has_ssh(policy, rule->name));
	}
	if (out->count > before)
		strings_add(out, xasprintf("GIT_CONFIG_COUNT=%lu", settings.count));
}
