/* SPDX-License-Identifier: Apache-2.0 */
/* `corpoclaw agent` and its subcommands. */
#include <sys/socket.h>
#include <sys/un.h>

#include "agent/api/client.h"
#include "agent/cli/agent_config.h"
#include "agent/cli/cli.h"
#include "agent/cli/commands.h"
#include "agent/daemon/daemon.h"
#include "agent/ship/feeder.h"

static const struct cli_parser parser = {
	.usage = "Usage: corpoclaw agent [--config FILE]\n"
		 "       corpoclaw agent check [--config FILE] [--json]\n"
		 "       corpoclaw agent reload [--json]\n"
		 "       corpoclaw agent stop [--end-pools]\n"
		 "\n"
		 "Runs the agent in the foreground; `run` starts one by itself if there is none.\n"
		 "`check` reads the configuration, and `reload` has the agent read it again.\n"
		 "`stop` waits for teardowns and leaves running sandboxes running, still "
		 "contained.\n"
		 "\n"
		 "  --config FILE   instead of $CORPOCLAW_CONFIG or " CONFIG_DEFAULT_PATH "\n"
		 "  --end-pools     pooled VMs do not wait for the next agent\n",
	.options = (const struct option[]){ { "config", required_argument, NULL, 'c' },
	                                    { "json", no_argument, NULL, 'j' },
	                                    { "end-pools", no_argument, NULL, 'e' },
	                                    { "on-demand", no_argument, NULL, 'd' },
	                                    {} },
};

static int stop_agent(bool end_pools)
{
	struct error err;
	int running = client_stop_agent(cli_state_dir(), end_pools, &err);

	if (running < 0)
		return cli_fail(EXIT_BAD_INPUT, "%s", err.message);
	if (*err.message)
		cli_fail(0, "%s", err.message);
	if (running)
		cli_fail(0,
		         "the agent has stopped; %d running sandbox(es) go on, and `corpoclaw kill "
		         "--all` ends them",
		         running);
	return EXIT_SUCCESS;
}

/* sd_notify(3), which is one datagram. */
static void notify_systemd(void)
{
	const char *path = getenv("NOTIFY_SOCKET");
	struct sockaddr_un address = { .sun_family = AF_UNIX };
	_cleanup_close_ int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
	size_t length = path ? strlen(path) : 0;

	if (!length || length > sizeof(address.sun_path))
		return;
	memcpy(address.sun_path, path, length);
	if (*path == '@')
		address.sun_path[0] = '\0';
	sendto(fd, "READY=1", strlen("READY=1"), 0, (struct sockaddr *)&address,
	       offsetof(struct sockaddr_un, sun_path) + length);
	unsetenv("NOTIFY_SOCKET");
}

static int run_agent(const char *config, bool on_demand)
{
	struct daemon daemon = DAEMON_INIT;
	struct error err;
	int r;

	daemon.state_dir = cli_state_dir();
	daemon.on_demand = on_demand;
	if (on_demand)
		fcntl(AGENT_READY_FD, F_SETFD, FD_CLOEXEC);
	r = config_load(config, &daemon.config, &err) ?: tenancy_load(&daemon.config.tenancy, &err) ?: daemon_open(&daemon, &err);
	if (on_demand) {
		if (r == -EALREADY)
			return EXIT_SUCCESS;
		if (r < 0)
			dprintf(AGENT_READY_FD, "%s", err.message);
		else
			close(AGENT_READY_FD);
	} else if (!r) {
		notify_systemd();
		daemon_complain("ready, with its state in %s", daemon.state_dir);
	}
	r = r ?: daemon_run(&daemon, &err);
	daemon_close(&daemon);
	return r < 0 ? cli_fail(EXIT_BAD_INPUT, "%s", err.message) : EXIT_SUCCESS;
}

int command_feed(_unused_ int argc, _unused_ char **argv)
{
	int r = feeder_main();

	if (r == -EINVAL)
		return cli_fail(EXIT_BAD_INPUT, "only the agent starts a feeder");
	return r < 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}

int command_agent(int argc, char **argv)
{
	const char *config = NULL;
	bool on_demand = false, json = false, end_pools = false;
	int option;

	while ((option = cli_next_option(&parser, argc, argv)) != -1) {
		if (option == 'c')
			config = optarg;
		on_demand |= option == 'd';
		end_pools |= option == 'e';
		json |= option == 'j';
	}
	if (optind == argc)
		return run_agent(config, on_demand);
	if (optind + 1 == argc && !strcmp(argv[optind], "stop"))
		return stop_agent(end_pools);
	if (optind + 1 == argc && !strcmp(argv[optind], "check"))
		return cli_check_config(config, json);
	if (optind + 1 == argc && !strcmp(argv[optind], "reload"))
		return config ? cli_fail(EXIT_BAD_INPUT,
		                         "`reload` reads the file that the agent started with")
		              : cli_reload_agent(json);
	if (optind + 1 == argc)
		return cli_refuse_word("command", argv[optind],
		                       (const char *const[]){ "check", "reload", "stop", NULL });
	return cli_fail(EXIT_BAD_INPUT,
	                "`agent` takes no argument but `check`, `reload` or `stop`");
}
