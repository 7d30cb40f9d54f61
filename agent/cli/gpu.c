/* SPDX-License-Identifier: Apache-2.0 */
/* `corpoclaw gpu`. */
#include "agent/cli/ask.h"
#include "agent/cli/cli.h"
#include "agent/cli/colour.h"
#include "agent/cli/commands.h"
#include "agent/daemon/config.h"
#include "agent/gpu/inventory.h"
#include "agent/gpu/journal.h"

#define CLEAR_STEP_US 50000
#define CLEAR_TRIES (120 * 1000000 / CLEAR_STEP_US)

static const char *text_of(const json_t *object, const char *key)
{
	return json_string_value(json_object_get(object, key)) ?: "none";
}

static void print_group(const json_t *group)
{
	const json_t *member;
	size_t i;

	if (json_is_null(group))
		puts("  IOMMU group  none");
	else
		printf("  IOMMU group  %lld, %s\n",
		       json_integer_value(json_object_get(group, "id")),
		       json_is_true(json_object_get(group, "clean")) ? "clean" : "NOT clean");
	json_array_foreach(json_object_get(group, "members"), i, member)
		printf("%15s%s  %-11s  %-14s  %s\n", "", text_of(member, "address"),
		       text_of(member, "kind"), text_of(member, "driver"),
		       text_of(member, "relation"));
}

static void print_mechanism(const char *name, const json_t *mechanism)
{
	bool lendable = json_is_true(json_object_get(mechanism, "lendable"));
	const json_t *item;
	size_t i;

	printf("  by %-9s %s%s%s", name,
	       colour_on(STDOUT_FILENO, lendable ? COLOUR_GOOD : COLOUR_FATAL),
	       lendable ? "yes" : "NO", colour_off(STDOUT_FILENO));
	json_array_foreach(json_object_get(mechanism, "tenants"), i, item)
		printf("%s%s", i ? ", " : "; tenants: ", json_string_value(item));
	putchar('\n');
	json_array_foreach(json_object_get(mechanism, "obstacles"), i, item)
		printf("%15s%s\n%17sfix: %s\n", "", text_of(item, "reason"), "",
		       text_of(item, "fix"));
}

static void print_gpu(const json_t *gpu)
{
	const json_t *holder = json_object_get(gpu, "holder");

	printf("%s  %s\n", text_of(gpu, "address"), text_of(gpu, "model"));
	printf("  driver       %s\n  reset        %s\n", text_of(gpu, "driver"),
	       text_of(gpu, "reset"));
	print_group(json_object_get(gpu, "iommu_group"));
	if (!json_is_null(holder))
		printf("  held by      sandbox %s of the tenant %s, by %s\n",
		       text_of(holder, "sandbox"), text_of(holder, "tenant"),
		       text_of(holder, "by"));
	for (enum gpu_mechanism by = 0; by < GPU_MECHANISMS; by++)
		print_mechanism(gpu_mechanism_name(by),
		                json_object_get(gpu, gpu_mechanism_name(by)));
}

static int gpu_list(int argc, char **argv)
{
	const struct cli_parser parser = {
		.usage = "Usage: corpoclaw gpu list [--config FILE] [--json]\n"
			 "\n"
			 "Shows each GPU, its IOMMU group and whether that is clean, who holds it, "
			 "and\n"
			 "what keeps it from being lent. Only root sees who holds one.\n",
		.options = (const struct option[]){ { "json", no_argument, NULL, 'j' },
		                                    { "config", required_argument, NULL, 'c' },
		                                    {} },
	};
	_cleanup_(config_free) struct config config = {};
	json_auto_t *gpus = NULL;
	const char *path = NULL;
	bool json = false;
	struct error err;
	int option;

	while ((option = cli_next_option(&parser, argc, argv)) != -1) {
		json |= option == 'j';
		path = option == 'c' ? optarg : path;
	}
	if (optind != argc)
		return cli_fail(EXIT_BAD_INPUT, "`gpu list` takes no arguments");
	if (config_load(path, &config, &err) < 0)
		return cli_fail_in_file(EXIT_BAD_INPUT, &err);
	gpus = gpu_inventory(&config.gpus, cli_state_dir());
	if (json)
		cli_print_json(json_incref(gpus));
	else if (!json_array_size(gpus))
		puts("This host has no GPU.");
	for (size_t i = 0; !json && i < json_array_size(gpus); i++) {
		fputs(i ? "\n" : "", stdout);
		print_gpu(json_array_get(gpus, i));
	}
	if (geteuid() != 0 && json_array_size(gpus))
		cli_fail(0, "without root, this misses GPUs that are lent, withheld or in use");
	return EXIT_SUCCESS;
}

static int await_return(const char *address)
{
	struct error err;
	struct loan loan;

	for (int tries = 0; tries < CLEAR_TRIES; tries++) {
		int r = loan_read(cli_state_dir(), address, &loan, &err);

		if (r == -ENOENT) {
			printf("%s is no longer withheld.\n", address);
			return EXIT_SUCCESS;
		}
		if (r < 0)
			return cli_fail(EXIT_CHECK_FAILED, "%s", err.message);
		if (*loan.withheld)
			return cli_fail(EXIT_CHECK_FAILED,
			                "%s is withheld again, as %s; after a restart of the host, "
			                "clearing it needs no reset",
			                address, loan.withheld);
		usleep(CLEAR_STEP_US);
	}
	return cli_fail(EXIT_CHECK_FAILED, "%s is not back yet; the agent keeps trying", address);
}

static int gpu_clear(int argc, char **argv)
{
	const struct cli_parser parser = {
		.usage = "Usage: corpoclaw gpu clear ADDRESS\n"
			 "\n"
			 "Tries again to reset a withheld GPU and to give it back to its driver. "
			 "Exits\n"
			 "with 1 if it stays withheld. Needs root.\n",
	};
	Corpoclaw__GpuClearRequest clear = CORPOCLAW__GPU_CLEAR_REQUEST__INIT;
	struct pci_address address;
	struct error err;

	cli_next_option(&parser, argc, argv);
	if (optind != argc - 1)
		return cli_fail(EXIT_BAD_INPUT, "`gpu clear` takes one address");
	if (pci_parse_address(argv[optind], &address, &err) < 0)
		return cli_fail(EXIT_BAD_INPUT, "%s", err.message);
	clear.address = address.text;
	if (cli_ask(CLIENT_START, AGENT_REQUEST(GPU_CLEAR, .gpu_clear = &clear), NULL, &err) < 0)
		return cli_fail(EXIT_BAD_INPUT, "%s", err.message);
	return await_return(address.text);
}

int command_gpu(int argc, char **argv)
{
	static const struct cli_command commands[] = {
		{ "list", gpu_list, "show each GPU, and whether it can be lent" },
		{ "clear", gpu_clear, "try again with a GPU that is withheld" },
		{},
	};

	return cli_dispatch("corpoclaw gpu", commands, argc, argv);
}
