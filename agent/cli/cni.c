/* SPDX-License-Identifier: Apache-2.0 */
/* `corpoclaw cni`. It edits and reads files, so it needs no agent. */
#include <string.h>

#include "agent/cli/cli.h"
#include "agent/cli/commands.h"
#include "agent/cni/setup.h"
#include "agent/cni/state.h"
#include "base/alloc.h"
#include "base/json_text.h"

#define PLACES_USAGE                                                                           \
	"  --containerd FILE   containerd's configuration; default " CONTAINERD_CONFIG "\n"    \
	"  --no-hook           only the CNI plugin; containerd's configuration stays\n"        \
	"  --cni-dir DIR       a folder of CNI chains, beside containerd's; may be repeated\n" \
	"  --bin-dir DIR       the folder of CNI plugins; default containerd's\n"              \
	"  --config FILE       the agent's configuration; default " CONFIG_DEFAULT_PATH "\n"   \
	"  --json              print one JSON object\n"
#define DRY_RUN_USAGE "  --dry-run           list the changes, and make none\n"

static const struct option options[] = {
	{ "dry-run", no_argument, NULL, 'n' },       { "containerd", required_argument, NULL, 'r' },
	{ "no-hook", no_argument, NULL, 'H' },       { "cni-dir", required_argument, NULL, 'd' },
	{ "bin-dir", required_argument, NULL, 'b' }, { "config", required_argument, NULL, 'c' },
	{ "json", no_argument, NULL, 'j' },          {},
};

struct invocation {
	struct setup setup;
	char *config;
	bool json;
};

static void invocation_free(struct invocation *invocation)
{
	setup_free(&invocation->setup);
	free(invocation->config);
}

/* The runtime works in another folder. Links stay, since they may be meant to change. */
static char *absolute(const char *path)
{
	_cleanup_free_ char *here = getcwd(NULL, 0);

	return *path == '/' || !here ? xstrdup(path) : xasprintf("%s/%s", here, path);
}

static void set_path(char **slot, const char *path)
{
	free(*slot);
	*slot = absolute(path);
}

static int read_options(const struct cli_parser *parser, int argc, char **argv,
                        struct invocation *out)
{
	const char *inherited = getenv("CORPOCLAW_CONFIG");
	struct setup *setup = &out->setup;

	if (inherited && *inherited)
		set_path(&out->config, inherited);
	for (int option; (option = cli_next_option(parser, argc, argv)) >= 0;) {
		setup->edits.dry_run |= option == 'n';
		setup->without_hook |= option == 'H';
		out->json |= option == 'j';
		if (strchr("rdbc", option) && !*optarg)
			return cli_fail(EXIT_BAD_INPUT, "a path is empty; see --help");
		if (option == 'r')
			set_path(&setup->where.containerd, optarg);
		else if (option == 'd')
			strings_add(&setup->where.dirs, absolute(optarg));
		else if (option == 'b')
			set_path(&setup->where.bin_dir, optarg);
		else if (option == 'c')
			set_path(&out->config, optarg);
	}
	setup->edits.durable = true;
	setup->state_dir = setup->settings.state_dir = cli_state_dir();
	setup->settings.config = out->config;
	return optind < argc ? cli_fail(EXIT_BAD_INPUT, "unexpected '%s'; see --help", argv[optind])
	                     : 0;
}

static int fail_on_input(int r, const struct error *err)
{
	return r == -EINVAL ? cli_fail_in_file(EXIT_BAD_INPUT, err)
	                    : cli_fail(EXIT_BAD_INPUT, "%s", err->message);
}

static int report(const struct invocation *invocation, const char *otherwise)
{
	const struct setup *setup = &invocation->setup;
	json_auto_t *problems = json_array();
	const json_t *change;
	size_t i;

	for (i = 0; i < setup->problems.count; i++)
		json_array_append_new(problems, json_shown(setup->problems.items[i]));
	if (invocation->json) {
		cli_print_json(
			json_pack("{s:b, s:b, s:b, s:o, s:b, s:O}", "ok", !setup->problems.count,
		                  "dry_run", setup->edits.dry_run, "hook", !setup->without_hook,
		                  "changes", json_incref(setup->edits.changes) ?: json_array(),
		                  "restart_containerd", setup->restart, "problems", problems));
		return setup->problems.count ? EXIT_CHECK_FAILED : EXIT_SUCCESS;
	}
	json_array_foreach(setup->edits.changes, i, change)
		printf("%s: %s\n", json_string_value(json_object_get(change, "path")),
		       json_string_value(json_object_get(change, "what")));
	if (setup->edits.changes && setup->edits.dry_run)
		puts("This was a dry run: nothing was changed.");
	else if (setup->restart && !setup->problems.count)
		puts("Restart containerd, so that it reads its new settings. Pods go on running.");
	else if (otherwise && !setup->edits.changes && !setup->problems.count)
		puts(otherwise);
	fflush(stdout);
	for (i = 0; i < setup->problems.count; i++)
		cli_fail(EXIT_CHECK_FAILED, "%s", setup->problems.items[i]);
	return setup->problems.count ? EXIT_CHECK_FAILED : EXIT_SUCCESS;
}

static int install(int argc, char **argv)
{
	static const struct cli_parser parser = {
		.usage = "Usage: corpoclaw cni install [OPTION]...\n"
			 "\n"
			 "Makes corpoclaw-cni the last plugin of each active CNI chain, and adds "
			 "its hook\n"
			 "to each of containerd's runtimes. It never restarts containerd. Needs "
			 "root.\n"
			 "\n" PLACES_USAGE DRY_RUN_USAGE,
		.options = options,
	};
	_cleanup_(invocation_free) struct invocation invocation = {};
	_cleanup_(config_free) struct config config = {}, kept = {};
	struct setup *setup = &invocation.setup;
	struct error err;
	int r = read_options(&parser, argc, argv, &invocation);

	if (r)
		return r;
	r = config_load(invocation.config, &config, &err) ?: setup_open(setup, false, &err);
	if (r < 0)
		return fail_on_input(r, &err);
	/* From its first call, the plugin has a good copy to fall back on. */
	if (!setup->edits.dry_run)
		cni_config_load(invocation.config, setup->state_dir, &kept, NULL);
	setup_install(setup);
	return report(&invocation, "Already installed.");
}

static int uninstall(int argc, char **argv)
{
	static const struct cli_parser parser = {
		.usage = "Usage: corpoclaw cni uninstall [OPTION]...\n"
			 "\n"
			 "Takes the plugin and the hook out, from where `install` put them. New "
			 "pods then\n"
			 "start with no policy. Needs root.\n"
			 "\n" PLACES_USAGE DRY_RUN_USAGE,
		.options = options,
	};
	_cleanup_(invocation_free) struct invocation invocation = {};
	struct setup *setup = &invocation.setup;
	struct error err;
	int r = read_options(&parser, argc, argv, &invocation);

	if (r)
		return r;
	r = setup_open(setup, true, &err);
	setup_uninstall(setup);
	/* A configuration that we cannot read matters only if we have been in it. */
	if (r != -ENOENT && setup->where.specs.count)
		setup_note(setup, r, &err);
	return report(&invocation, NULL);
}

static int check(int argc, char **argv)
{
	static const struct cli_parser parser = {
		.usage = "Usage: corpoclaw cni check [OPTION]...\n"
			 "\n"
			 "Checks that the plugin is last in each active CNI chain, and that each "
			 "of\n"
			 "containerd's runtimes has the hook. Needs root.\n"
			 "\n" PLACES_USAGE,
		.options = options + 1,
	};
	_cleanup_(invocation_free) struct invocation invocation = {};
	struct error err;
	int r = read_options(&parser, argc, argv, &invocation);

	if (r)
		return r;
	r = setup_open(&invocation.setup, true, &err);
	if (r < 0)
		return fail_on_input(r, &err);
	setup_check(&invocation.setup);
	return report(&invocation, invocation.setup.without_hook
	                                   ? "The plugin is in place. This host has no hook."
	                                   : "The plugin and the hook are in place.");
}

int command_cni(int argc, char **argv)
{
	static const struct cli_command commands[] = {
		{ "install", install, "add the CNI plugin and the runtime hook to this node" },
		{ "uninstall", uninstall, "take them out" },
		{ "check", check, "check that they are still in place" },
		{},
	};

	return cli_dispatch("corpoclaw cni", commands, argc, argv);
}
