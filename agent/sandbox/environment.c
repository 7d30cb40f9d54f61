/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/sandbox/environment.h"

#include "agent/broker/git_settings.h"
#include "base/alloc.h"
#include "base/search_path.h"

static bool defines(const char *entry, size_t size, const char *name, size_t length)
{
	return size > length && entry[length] == '=' && !memcmp(entry, name, length);
}

static char **find(const struct strings *environment, const char *name, size_t length)
{
	for (size_t i = 0; i < environment->count; i++)
		if (defines(environment->items[i], strlen(environment->items[i]), name, length))
			return &environment->items[i];
	return NULL;
}

/* Takes `entry`, which replaces an earlier one of its name. */
static void put(struct strings *environment, char *entry)
{
	char **earlier = find(environment, entry, strcspn(entry, "="));

	if (!earlier) {
		strings_add(environment, entry);
		return;
	}
	free(*earlier);
	*earlier = entry;
}

static void put_toolchains_on_path(const struct strings *toolchains, struct strings *environment)
{
	struct buffer path = {};

	buffer_printf(&path, "PATH=");
	for (size_t i = 0; i < toolchains->count; i++) {
		const char *folder = toolchains->items[i];

		if (!strchr(folder, ':'))
			buffer_printf(
				&path,
				strcmp(strrchr(folder, '/'), "/bin") ? "%s/bin:" : "%s:", folder);
	}
	buffer_printf(&path, "%s", *find(environment, "PATH", 4) + strlen("PATH="));
	put(environment, buffer_take(&path));
}

static void put_variable(const Corpoclaw__RunRequest *request,
                         const struct policy_variable *variable, struct strings *environment)
{
	if (variable->value) {
		put(environment, xasprintf("%s=%s", variable->name, variable->value));
		return;
	}
	/* A caller's credential is bound to a clone, and must never get into its template. */
	if (request->template_use == CORPOCLAW__TEMPLATE_USE__TEMPLATE_SAVE)
		return;
	for (size_t i = 0; i < request->n_environment; i++) {
		const char *entry = (const char *)request->environment[i].data;
		size_t size = request->environment[i].len;

		if (defines(entry, size, variable->name, strlen(variable->name)))
			put(environment, xstrndup(entry, size));
	}
}

static void put_git_settings(const struct policy *policy, struct strings *environment)
{
	static const char count_name[] = "GIT_CONFIG_COUNT";
	char **count = find(environment, count_name, strlen(count_name));
	_cleanup_(strings_free) struct strings settings = {};

	git_settings_list(policy, count ? *count + sizeof(count_name) : NULL, &settings);
	for (size_t i = 0; i < settings.count; i++)
		put(environment, xstrdup(settings.items[i]));
}

void environment_build(const struct supervisor *supervisor, struct strings *out)
{
	put(out, xstrdup("PATH=" SYSTEM_PATH));
	for (char **entry = supervisor->image.environment
	                            ?: supervisor->machine.template.environment;
	     entry && *entry; entry++)
		put(out, xstrdup(*entry));
	put_toolchains_on_path(&supervisor->files.toolchains, out);
	put(out, xasprintf("HOME=%s", supervisor->account->home));
	put(out, xasprintf("USER=%s", supervisor->account->name));
	put(out, xasprintf("LOGNAME=%s", supervisor->account->name));
	if (supervisor->request->terminal)
		put(out, xstrdup("TERM=xterm"));
	for (size_t i = 0; i < supervisor->policy->environment_count; i++)
		put_variable(supervisor->request, &supervisor->policy->environment[i], out);
	put_git_settings(policy_whole(supervisor->policy), out);
	for (const char *const *entry = strings_list(&supervisor->extras.variables); *entry;
	     entry++)
		put(out, xstrdup(*entry));
	/* First, since the host's own `corpoclaw` may be in sight too. */
	if (supervisor->extras.has_program)
		put(out, xasprintf("PATH=" ROOTFS_OWN_FOLDER "/bin:%s",
		                   *find(out, "PATH", 4) + strlen("PATH=")));
}

void environment_learn_secrets(struct supervisor *supervisor)
{
	_cleanup_(strings_free) struct strings variables = {};

	for (size_t i = 0; i < supervisor->policy->environment_count; i++)
		put_variable(supervisor->request, &supervisor->policy->environment[i], &variables);
	for (size_t i = 0; i < variables.count; i++)
		redactor_learn_variable(&supervisor->redactor, variables.items[i]);
	supervisor->redacted_info = redact_message(&supervisor->redactor, &supervisor->info.base);
	if (supervisor->redacted_info)
		supervisor->info.argv = supervisor->redacted_info->argv;
}
