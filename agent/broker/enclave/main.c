/* SPDX-License-Identifier: Apache-2.0 */
/* corpoclaw-enclave --config FILE: the brokers of a host's sandboxes, out of that host's reach. */
#include <limits.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "agent/broker/enclave/steward.h"
#include "agent/broker/enclave/warden.h"
#include "base/file.h"

#define CONFIG_SIZE_MAX (1u << 20)
#define USAGE                                                                         \
	"usage: corpoclaw-enclave --config FILE [--check]\n\n"                        \
	"Holds secrets and token keys for the sandboxes of the host that calls it.\n" \
	"--check only reads the file. The page enclave.md has its format.\n"

static void interrupt(_unused_ int number)
{
}

static void start_steward(const struct enclave_settings *settings, int listener, int host,
                          unsigned int *count)
{
	pid_t parent = getpid(), pid = fork();

	if (pid < 0) {
		warden_turn_away(host, strerror(errno));
	} else if (pid) {
		close(host);
		++*count;
	} else {
		close(listener);
		signal(SIGCHLD, SIG_DFL);
		_exit(prctl(PR_SET_PDEATHSIG, SIGKILL) < 0 || getppid() != parent ||
		      steward_run(settings, host) < 0);
	}
}

static _Noreturn void serve(const struct enclave_settings *settings, int listener)
{
	unsigned int count = 0;

	for (;;) {
		struct enclave_address caller = { .size = sizeof(caller.path) };
		int host = accept4(listener, &caller.any, &caller.size, SOCK_CLOEXEC);

		while (waitpid(-1, NULL, WNOHANG) > 0)
			count -= count > 0;
		if (host < 0)
			continue;
		if (!settings->takes_any_caller && !enclave_caller_is_root(&caller))
			warden_turn_away(host, "it takes only calls from a vsock port below 1024");
		else if (count >= settings->sandboxes)
			warden_turn_away(host, "it serves as many as its 'sandboxes' allows");
		else
			start_steward(settings, listener, host, &count);
	}
}

static int start(const char *path, bool only_checks, struct error *err)
{
	_cleanup_(enclave_settings_free) struct enclave_settings settings = {};
	_cleanup_buffer_ struct buffer text = {};
	int r = file_read(AT_FDCWD, path, CONFIG_SIZE_MAX, &text);

	if (r < 0)
		return error_errno(err, r, "cannot read %s", path);
	r = enclave_settings_parse(path, &text, &settings, err);
	if (r < 0 || only_checks)
		return r;
	if (geteuid())
		return error_set(err, EPERM, "run it as root: each broker gets an id of its own");
	if (close_range(INT_MAX, INT_MAX, 0) < 0)
		return error_set(err, ENOSYS, "it needs Linux 5.9 or later");
	r = enclave_listen(&settings.address);
	if (r < 0)
		return error_errno(err, r, "cannot listen where %s says", path);
	prctl(PR_SET_DUMPABLE, 0);
	signal(SIGPIPE, SIG_IGN);
	sigaction(SIGCHLD, &(struct sigaction){ .sa_handler = interrupt }, NULL);
	fputs("corpoclaw-enclave: listening\n", stderr);
	serve(&settings, r);
}

int main(int count, char **arguments)
{
	bool only_checks = false, helps = count == 2 && !strcmp(arguments[1], "--help");
	const char *path = NULL;
	struct error err;
	int at = 1;

	for (; at < count; at++) {
		if (!strcmp(arguments[at], "--check"))
			only_checks = true;
		else if (!strcmp(arguments[at], "--config") && at + 1 < count)
			path = arguments[++at];
		else
			break;
	}
	if (at < count || !path) {
		fputs(USAGE, helps ? stdout : stderr);
		return helps ? 0 : 2;
	}
	if (start(path, only_checks, &err) == 0)
		return 0;
	fprintf(stderr, "corpoclaw-enclave: %s\n", err.message);
	return 1;
}
