/* SPDX-License-Identifier: Apache-2.0 */
/* `corpoclaw pool set`, `remove` and `status`. */
#include <inttypes.h>
#include <sys/stat.h>

#include "agent/cli/ask.h"
#include "agent/cli/cli.h"
#include "agent/cli/commands.h"
#include "agent/pool/store.h"
#include "base/alloc.h"
#include "base/text.h"
#include "evidence/event_json.h"
#include "policy-compiler/values.h"

#define WAIT_STEP_US 100000
#define DIGEST_SHOWN 12

#define TENANT_HELP "  --tenant T   whose runs it is for; by default, the tenant of your own runs\n"
#define WAIT_HELP                                                                        \
	"  --wait       return once it is full; exit with 1, and say why, if it cannot " \
	"fill\n"

struct arguments {
	const char *template; /* or NULL */
	const char *tenant;
	const char *size;
	bool wait;
	bool json;
};

static struct arguments parse(const struct cli_parser *parser, int argc, char **argv,
                              bool needs_template)
{
	struct arguments arguments = { .tenant = "" };
	int option;

	while ((option = cli_next_option(parser, argc, argv)) != -1) {
		if (option == 'T')
			arguments.tenant = optarg;
		if (option == 's')
			arguments.size = optarg;
		arguments.wait |= option == 'w';
		arguments.json |= option == 'j';
	}
	if (argc - optind > 1 || (needs_template && optind == argc))
		exit(cli_fail(EXIT_BAD_INPUT, "`pool %s` takes the name of one template", argv[0]));
	arguments.template = argv[optind];
	return arguments;
}

/* Whose account a run in this folder would have, if not the caller's. */
static char *account_here(void)
{
	struct stat folder;

	return (char *)(stat(".", &folder) == 0 ? cli_sudo_account(folder.st_uid) : "");
}

static int ask_status(enum client_start start, Corpoclaw__Reply **reply, struct error *err)
{
	Corpoclaw__PoolStatusRequest status = CORPOCLAW__POOL_STATUS_REQUEST__INIT;

	return cli_ask(start, AGENT_REQUEST(POOL_STATUS, .pool_status = &status), reply, err);
}

static void keep_selected(Corpoclaw__PoolList *list, const struct arguments *arguments)
{
	size_t kept = 0;

	for (size_t i = 0; i < list->n_pools; i++) {
		Corpoclaw__PoolStatus *pool = list->pools[i];

		if ((arguments->template && strcmp(arguments->template, pool->template_) != 0) ||
		    (*arguments->tenant && strcmp(arguments->tenant, pool->tenant) != 0))
			message_free(pool);
		else
			list->pools[kept++] = pool;
	}
	list->n_pools = kept;
}

static bool is_settled(const Corpoclaw__PoolList *list)
{
	for (size_t i = 0; i < list->n_pools; i++)
		if (*list->pools[i]->why_short && !list->pools[i]->stuck)
			return false;
	return !list->ending;
}

static int await_settled(const struct arguments *arguments, Corpoclaw__Reply **reply,
                         struct error *err)
{
	while (!is_settled((*reply)->pools)) {
		int r;

		usleep(WAIT_STEP_US);
		r = ask_status(CLIENT_NEVER_START, reply, err);
		if (r < 0)
			return r;
		keep_selected((*reply)->pools, arguments);
	}
	return 0;
}

static void print_table(const Corpoclaw__PoolList *list)
{
	int name_width = (int)strlen("TEMPLATE"), tenant_width = (int)strlen("TENANT");

	for (size_t i = 0; i < list->n_pools; i++) {
		name_width = MAX(name_width, (int)strlen(list->pools[i]->template_));
		tenant_width = MAX(tenant_width, (int)strlen(list->pools[i]->tenant));
	}
	printf("%-*s  %-*s  %-*s  WANTED  READY  STARTING  HANDED OUT  MISSES    RESERVED"
	       "        USED\n",
	       name_width, "TEMPLATE", DIGEST_SHOWN, "DIGEST", tenant_width, "TENANT");
	for (size_t i = 0; i < list->n_pools; i++) {
		const Corpoclaw__PoolStatus *pool = list->pools[i];
		_cleanup_free_ char *name = text_escaped(pool->template_),
				    *tenant = text_escaped(pool->tenant);
		const char *colon = strchr(pool->digest, ':');

		printf("%-*s  %-*.*s  %-*s  %6u  %5u  %8u  %10" PRIu64 "  %6" PRIu64 "  %6" PRIu64
		       " MiB  %6" PRIu64 " MiB\n",
		       name_width, name, DIGEST_SHOWN, DIGEST_SHOWN, colon ? colon + 1 : "-",
		       tenant_width, tenant, pool->wanted, pool->ready, pool->starting,
		       pool->handed_out, pool->misses, pool->reserved_bytes >> 20,
		       pool->used_bytes >> 20);
		if (*pool->why_short)
			printf("  short: %s\n", pool->why_short);
	}
}

static int show(const struct arguments *arguments, Corpoclaw__Reply **reply)
{
	const Corpoclaw__PoolList *list;
	struct error err;

	if (arguments->wait && await_settled(arguments, reply, &err) < 0)
		return cli_fail(EXIT_BAD_INPUT, "%s", err.message);
	if (*(*reply)->warning)
		return cli_fail(EXIT_BAD_INPUT, "%s", (*reply)->warning);
	list = (*reply)->pools;
	if (arguments->json)
		cli_print_json(message_to_json(&list->base));
	else if (list->n_pools)
		print_table(list);
	if (!list->n_pools && (arguments->template || *arguments->tenant))
		return cli_fail(EXIT_CHECK_FAILED, "no pool of yours matches");
	if (!list->n_pools && !arguments->json)
		puts("There is no pool.");
	for (size_t i = 0; arguments->wait && i < list->n_pools; i++)
		if (list->pools[i]->stuck)
			return cli_fail(EXIT_CHECK_FAILED, "the pool of %s cannot fill: %s",
			                list->pools[i]->template_, list->pools[i]->why_short);
	return EXIT_SUCCESS;
}

static int command_set(int argc, char **argv)
{
	const struct cli_parser parser = {
		.usage = "Usage: corpoclaw pool set TEMPLATE --size N [--tenant T] [--wait] "
			 "[--json]\n"
			 "\n"
			 "Keeps N VMs of that template restored, each for one run. Needs root.\n"
			 "\n" TENANT_HELP WAIT_HELP,
		.options = (const struct option[]){ { "size", required_argument, NULL, 's' },
		                                    { "tenant", required_argument, NULL, 'T' },
		                                    { "wait", no_argument, NULL, 'w' },
		                                    { "json", no_argument, NULL, 'j' },
		                                    {} },
	};
	struct arguments arguments = parse(&parser, argc, argv, true);
	Corpoclaw__PoolSetRequest set = CORPOCLAW__POOL_SET_REQUEST__INIT;
	_cleanup_message_ Corpoclaw__Reply *reply = NULL;
	_cleanup_free_ char *tenant = NULL;
	const char *size = arguments.size ?: "";
	struct error err;

	if (!*size || size[strspn(size, DIGITS)] || strtoul(size, NULL, 10) > POOL_SIZE_MAX)
		return cli_fail(EXIT_BAD_INPUT, "give --size a whole number from 0 to %d",
		                POOL_SIZE_MAX);
	set.template_ = (char *)arguments.template;
	set.tenant = (char *)arguments.tenant;
	set.account = account_here();
	set.size = strtoul(size, NULL, 10);
	if (cli_ask(CLIENT_START, AGENT_REQUEST(POOL_SET, .pool_set = &set), &reply, &err) < 0)
		return cli_fail(EXIT_BAD_INPUT, "%s", err.message);
	arguments.tenant = tenant = xstrdup(reply->pools->pools[0]->tenant);
	return show(&arguments, &reply);
}

static int command_remove(int argc, char **argv)
{
	const struct cli_parser parser = {
		.usage = "Usage: corpoclaw pool remove TEMPLATE [--tenant T]\n"
			 "\n"
			 "Returns once the pool's VMs are gone. Those that were handed out run on. "
			 "Needs root.\n"
			 "\n" TENANT_HELP,
		.options =
			(const struct option[]){ { "tenant", required_argument, NULL, 'T' }, {} },
	};
	struct arguments arguments = parse(&parser, argc, argv, true);
	Corpoclaw__PoolRemoveRequest remove = CORPOCLAW__POOL_REMOVE_REQUEST__INIT;
	_cleanup_message_ Corpoclaw__Reply *reply = NULL;
	struct error err;

	remove.template_ = (char *)arguments.template;
	remove.tenant = (char *)arguments.tenant;
	remove.account = account_here();
	if (cli_ask(CLIENT_START, AGENT_REQUEST(POOL_REMOVE, .pool_remove = &remove), &reply,
	            &err) < 0)
		return cli_fail(EXIT_BAD_INPUT, "%s", err.message);
	while (ask_status(CLIENT_NEVER_START, &reply, &err) == 0 && reply->pools->ending)
		usleep(WAIT_STEP_US);
	return EXIT_SUCCESS;
}

static void add_stored(void *context, const struct pool_setting *setting)
{
	Corpoclaw__PoolStatus pool = CORPOCLAW__POOL_STATUS__INIT;
	Corpoclaw__PoolList *list = context;

	pool.template_ = (char *)setting->template;
	pool.tenant = (char *)setting->tenant;
	pool.wanted = setting->size;
	pool.stuck = setting->size;
	pool.why_short = pool.stuck ? "no agent is running" : "";
	*ARRAY_PUSH(list->pools, list->n_pools) = message_copy(&pool.base);
}

/* What an agent would say, from the file that it would start with. */
static int read_stored(Corpoclaw__Reply **out, struct error *err)
{
	Corpoclaw__PoolList list = CORPOCLAW__POOL_LIST__INIT;
	Corpoclaw__Reply reply = CORPOCLAW__REPLY__INIT;

	reply.type_case = CORPOCLAW__REPLY__TYPE_POOLS;
	reply.pools = &list;
	*out = message_copy(&reply.base);
	return pool_store_read(cli_state_dir(), add_stored, (*out)->pools, err);
}

static int command_status(int argc, char **argv)
{
	const struct cli_parser parser = {
		.usage = "Usage: corpoclaw pool status [TEMPLATE] [--tenant T] [--wait] [--json]\n"
			 "\n"
			 "Shows your tenant's pools, and why any is short; root sees everyone's.\n"
			 "\n" WAIT_HELP,
		.options = (const struct option[]){ { "tenant", required_argument, NULL, 'T' },
		                                    { "wait", no_argument, NULL, 'w' },
		                                    { "json", no_argument, NULL, 'j' },
		                                    {} },
	};
	struct arguments arguments = parse(&parser, argc, argv, false);
	_cleanup_message_ Corpoclaw__Reply *reply = NULL;
	struct error err;
	int r = ask_status(arguments.wait ? CLIENT_START : CLIENT_NEVER_START, &reply, &err);

	if (r == -ESRCH && geteuid() == 0)
		r = read_stored(&reply, &err);
	if (r < 0)
		return cli_fail(EXIT_BAD_INPUT, "%s", err.message);
	keep_selected(reply->pools, &arguments);
	return show(&arguments, &reply);
}

int command_pool(int argc, char **argv)
{
	static const struct cli_command commands[] = {
		{ "set", command_set, "keep some VMs of a template ready" },
		{ "remove", command_remove, "end a pool and its VMs" },
		{ "status", command_status, "show how full the pools are" },
		{},
	};

	return cli_dispatch("corpoclaw pool", commands, argc, argv);
}
