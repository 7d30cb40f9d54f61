/* SPDX-License-Identifier: Apache-2.0 */
/* `corpoclaw keys`. */
#include "agent/cli/cli.h"
#include "agent/cli/commands.h"
#include "agent/keys/desk.h"
#include "attestation/platform.h"

#define DEFAULT_CONFIG "/etc/corpoclaw/keys.yaml"

static const struct cli_parser check_parser = {
	.usage = "Usage: corpoclaw keys check [--config FILE] [--json]\n"
		 "\n"
		 "Checks a key broker's configuration, by default " DEFAULT_CONFIG ", and lists\n"
		 "its resources.\n",
	.options = (const struct option[]){ { "config", required_argument, NULL, 'c' },
	                                    { "json", no_argument, NULL, 'j' },
	                                    {} },
};

static const struct cli_parser serve_parser = {
	.usage = "Usage: corpoclaw keys serve [--config FILE]\n"
		 "\n"
		 "Releases secrets, by Trustee's KBS protocol, to the confidential guests whose\n"
		 "fresh evidence matches. Run it away from their host. Every release and refusal\n"
		 "goes into this host's log. The default is " DEFAULT_CONFIG ".\n",
	.options = (const struct option[]){ { "config", required_argument, NULL, 'c' }, {} },
};

struct arguments {
	const char *path;
	bool json;
};

/* Returns the status to exit with, or 0. */
static int load(const struct cli_parser *parser, int argc, char **argv, struct arguments *arguments,
                struct key_config *config)
{
	_cleanup_(strings_free) struct strings warnings = {};
	struct error err;
	int option;

	*arguments = (struct arguments){ .path = DEFAULT_CONFIG };
	while ((option = cli_next_option(parser, argc, argv)) >= 0) {
		arguments->json |= option == 'j';
		if (option == 'c')
			arguments->path = optarg;
	}
	if (optind < argc)
		return cli_fail(EXIT_BAD_INPUT, "unexpected '%s'", argv[optind]);
	if (key_config_load(arguments->path, config, &err) < 0)
		return cli_fail_in_file(EXIT_BAD_INPUT, &err);
	key_journal_list_warnings(config, &warnings);
	for (size_t i = 0; i < warnings.count; i++)
		cli_fail(0, "warning: %s", warnings.items[i]);
	return 0;
}

static int keys_check(int argc, char **argv)
{
	_cleanup_(key_config_free) struct key_config config = {};
	struct arguments arguments;
	int status = load(&check_parser, argc, argv, &arguments, &config);

	for (size_t i = 0; !status && i < config.resource_count; i++) {
		const struct key_resource *resource = &config.resources[i];
		const Attest__Reference *reference = resource->reference;
		const char *platform = attestation_platform_name(reference->platform);
		int gpus = reference->gpu ? (int)reference->gpu->count : 0;

		if (arguments.json)
			cli_print_json(json_pack("{ss ss ss si sb sb}", "resource", resource->name,
			                         "tenant", resource->tenant, "platform", platform,
			                         "gpus", gpus, "test_roots",
			                         reference->n_test_roots > 0, "allow_debug",
			                         reference->allow_debug));
		else
			printf("%s: to %s%s\n", resource->name, platform,
			       gpus ? " with attested GPUs" : "");
	}
	return status;
}

static int keys_serve(int argc, char **argv)
{
	_cleanup_(key_config_free) struct key_config config = {};
	struct arguments arguments;
	int status = load(&serve_parser, argc, argv, &arguments, &config);
	struct error err;

	if (status)
		return status;
	if (geteuid() != 0)
		return cli_fail(EXIT_BAD_INPUT,
		                "only root may serve keys, since it writes the log");
	if (key_config_check_trust(arguments.path, &err) < 0)
		return cli_fail(EXIT_BAD_INPUT, "%s", err.message);
	if (key_broker_serve(&config, cli_state_dir(), &err) < 0)
		return cli_fail(EXIT_CHECK_FAILED, "%s", err.message);
	return EXIT_SUCCESS;
}

int command_keys(int argc, char **argv)
{
	static const struct cli_command commands[] = {
		{ "check", keys_check, "check a key broker's configuration" },
		{ "serve", keys_serve, "release secrets to attested guests" },
		{},
	};

	return cli_dispatch("corpoclaw keys", commands, argc, argv);
}
