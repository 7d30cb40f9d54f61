/* SPDX-License-Identifier: Apache-2.0 */
/* `corpoclaw phase` in a sandbox. It can only ask: the supervisor holds the rules. */
#include <poll.h>
#include <resolv.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "agent/broker/ssh_setup.h"
#include "agent/cli/cli.h"
#include "agent/cli/inside/commands.h"
#include "agent/cli/inside/leftovers.h"
#include "agent/sandbox/phase_signal.h"
#include "base/alloc.h"

#define PHASE_PATH "/.corpoclaw/" PHASE_FILE
#define FIRST_WAIT_MS 20
#define LONGEST_WAIT_MS 1000
#define TRIES 600 /* the next phase's secrets may be slow to come */

static const struct cli_parser parser = {
	.usage = "Usage: corpoclaw phase [next]\n"
		 "\n"
		 "Prints the phase that this sandbox is in. With `next` it first moves on for\n"
		 "good, and the connections that the next phase does not allow are cut.\n",
};

static json_t *phases;

/* Whether the sandbox has come as far as that phase, or -errno. */
static int call_supervisor(const char *word, size_t index)
{
	_cleanup_free_ char *name = xasprintf("%s%zu", word, index);
	_cleanup_close_ int fd = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
	unsigned char query[NS_PACKETSZ];
	int size = res_init()
	                   ?: res_mkquery(ns_o_query, name, ns_c_in, ns_t_txt, NULL, 0, NULL, query,
	                                  sizeof(query));
	int wait_ms = FIRST_WAIT_MS;

	if (fd < 0 || size < 0 ||
	    connect(fd, (struct sockaddr *)_res.nsaddr_list, sizeof(*_res.nsaddr_list)) < 0)
		return error_negative(errno);
	for (int i = 0; i < TRIES; i++, wait_ms = MIN(wait_ms + FIRST_WAIT_MS, LONGEST_WAIT_MS)) {
		HEADER reply;

		send(fd, query, size, 0);
		if (poll(&(struct pollfd){ fd, POLLIN, 0 }, 1, wait_ms) > 0 &&
		    recv(fd, &reply, sizeof(reply), 0) == sizeof(reply))
			return reply.rcode == ns_r_nxdomain;
	}
	return -ETIMEDOUT;
}

static const char *name_of(size_t index)
{
	return json_string_value(json_object_get(json_array_get(phases, index), "name"));
}

static int enter(size_t index, int failure)
{
	int r;

	if (index == json_array_size(phases))
		return cli_fail(failure, "'%s' is the last phase", name_of(index - 1));
	r = call_supervisor(PHASE_SIGNAL_ENTER, index);
	if (r < 0)
		return cli_fail(failure, "cannot reach the supervisor: %s", strerror(-r));
	return r ? 0
	         : cli_fail(failure, "only the host can end the phase '%s'", name_of(index - 1));
}

/* Piped input is for the run's own command. */
static int run_to_end(const json_t *command)
{
	_cleanup_free_ char **words = xcalloc(json_array_size(command) + 1, sizeof(*words));
	int status = 0;
	pid_t child, ended;

	for (size_t i = 0; i < json_array_size(command); i++)
		words[i] = (char *)json_string_value(json_array_get(command, i));
	child = fork();
	if (child < 0)
		return cli_fail(EXIT_OWN_FAILURE, "cannot start %s: %m", *words);
	if (!child) {
		if (!isatty(STDIN_FILENO) && !freopen("/dev/null", "r", stdin))
			_exit(EXIT_OWN_FAILURE);
		if (!strcmp(getenv(SSH_SOCKET_VARIABLE) ?: "", SSH_SOCKET_PATH) &&
		    inside_start_ssh_relay() < 0)
			_exit(cli_fail(EXIT_OWN_FAILURE, "cannot make " SSH_SOCKET_PATH));
		_exit(inside_execute(words));
	}
	while ((ended = waitpid(-1, &status, __WALL)) != child)
		if (ended < 0 && errno != EINTR)
			return EXIT_OWN_FAILURE;
	return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

/* Runs each phase's `run`, and then becomes the command. */
static int drive(char **command)
{
	prctl(PR_SET_CHILD_SUBREAPER, 1);
	for (size_t i = 0;; i++) {
		const json_t *run = json_object_get(json_array_get(phases, i), "run");
		int status;

		if (!json_array_size(run))
			break;
		status = run_to_end(run);
		if (status)
			return cli_fail(status,
			                "the phase '%s' failed with status %d, so the command was "
			                "not started",
			                name_of(i), status);
		if (leftovers_end() < 0)
			return cli_fail(EXIT_OWN_FAILURE,
			                "cannot end what the phase '%s' has left running",
			                name_of(i));
		status = enter(i + 1, EXIT_OWN_FAILURE);
		if (status)
			return status;
	}
	prctl(PR_SET_CHILD_SUBREAPER, 0);
	return inside_execute(command);
}

int inside_phase(int argc, char **argv)
{
	json_auto_t *file = json_load_file(PHASE_PATH, 0, NULL);
	size_t index = 0;
	int r;

	phases = json_object_get(file, "phases");
	if (phases && argc > 3 && !strcmp(argv[1], "drive"))
		return drive(argv + 3);
	cli_next_option(&parser, argc, argv);
	if (optind < argc && (optind + 1 < argc || strcmp(argv[optind], "next") != 0))
		return cli_fail(EXIT_BAD_INPUT, "give `next`, or nothing");
	if (!phases)
		return cli_fail(EXIT_CHECK_FAILED, "this sandbox's policy has no phases");
	while ((r = call_supervisor(PHASE_SIGNAL_REACHED, index + 1)) > 0)
		index++;
	if (r < 0)
		return cli_fail(EXIT_CHECK_FAILED, "cannot reach the supervisor: %s", strerror(-r));
	if (optind < argc)
		return enter(index + 1, EXIT_CHECK_FAILED);
	puts(name_of(index));
	return EXIT_SUCCESS;
}
