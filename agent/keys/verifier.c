/* SPDX-License-Identifier: Apache-2.0 */
/* What it prints is trusted no more than a guest's own token: the judge checks the signature. */
#include <poll.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>

#include "agent/confine/confine.h"
#include "agent/keys/desk.h"
#include "attestation/judge.h"
#include "base/fd.h"
#include "base/identity.h"
#include "base/pidfd.h"

#define PATIENCE_MS 30000

static _Noreturn void become_verifier(char *const *argv, int input, int output)
{
	const struct rlimit most = { ATTESTATION_PART_MAX, ATTESTATION_PART_MAX };
	const uid_t id = HELPER_FIRST_ID + getpid();
	sigset_t none;

	sigemptyset(&none);
	if (setsid() >= 0 && dup2(input, STDIN_FILENO) >= 0 && dup2(output, STDOUT_FILENO) >= 0 &&
	    fd_close_others(NULL, 0) == 0 && setrlimit(RLIMIT_FSIZE, &most) == 0 &&
	    chdir("/") == 0 && identity_become(&(struct identity){ .uid = id, .gid = id }) == 0 &&
	    prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
	    sigprocmask(SIG_SETMASK, &none, NULL) == 0)
		execve(*argv, argv, (char *[]){ "PATH=/usr/local/bin:/usr/bin:/bin", NULL });
	_exit(127);
}

/* The wait status, or -errno. What it has left running in its session's group ends too. */
static int await(pid_t pid)
{
	_cleanup_close_ int ended = pidfd_open(pid, 0);
	int status = 0, r = ended < 0 ? -errno : 0;

	if (!r && poll(&(struct pollfd){ .fd = ended, .events = POLLIN }, 1, PATIENCE_MS) != 1)
		r = -ETIMEDOUT;
	kill(-pid, SIGKILL);
	kill(pid, SIGKILL);
	if (TEMP_FAILURE_RETRY(waitpid(pid, &status, 0)) < 0)
		return -errno;
	return r ?: status;
}

char *key_verifier_ask(const struct key_config *config, const char *request, struct error *err)
{
	_cleanup_close_ int input = memfd_create("reports", MFD_CLOEXEC);
	_cleanup_close_ int output = memfd_create("token", MFD_CLOEXEC);
	_cleanup_buffer_ struct buffer token = {};
	char *const *argv = config->gpu_verifier.items;
	pid_t pid = -1;
	int r;

	if (output >= 0 && fd_write_all(input, request, strlen(request)) == 0 &&
	    lseek(input, 0, SEEK_SET) == 0)
		pid = fork();
	if (pid == 0)
		become_verifier(argv, input, output);
	r = pid < 0 ? -errno : await(pid);
	if (!r)
		r = lseek(output, 0, SEEK_SET) < 0
		            ? -errno
		            : fd_read_all(output, ATTESTATION_PART_MAX, &token);
	if (!r)
		return buffer_take(&token);
	error_format(err, r < 0 ? -r : 0, "the GPU verifier %s has failed", *argv);
	return NULL;
}
