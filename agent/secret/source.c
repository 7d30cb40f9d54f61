/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/secret/source.h"

#include <linux/magic.h>
#include <linux/openat2.h>
#include <signal.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/wait.h>

#include "agent/daemon/peer.h"
#include "agent/paths/paths.h"
#include "agent/paths/trust.h"
#include "base/alloc.h"
#include "base/child.h"
#include "base/fd.h"
#include "base/file.h"
#include "base/search_path.h"
#include "base/strings.h"

#define CANNOT_RUN 127

/* Looks before it opens for reading, since that alone sets off some devices. */
static int read_plain_file(const char *path, struct buffer *out, struct secret_file *file,
                           struct error *err)
{
	_cleanup_close_ int fd =
		file_open_resolved(AT_FDCWD, path, O_PATH, 0, RESOLVE_NO_MAGICLINKS);
	_cleanup_free_ char *link = xasprintf("/proc/self/fd/%d", fd);
	struct statfs filesystem;
	int r;

	if (fd < 0 || fstat(fd, &file->status) < 0 || fstatfs(fd, &filesystem) < 0)
		return error_errno(err, fd < 0 ? fd : errno, "cannot open it");
	/* /proc/self would be ours, whoever asks. */
	if (!S_ISREG(file->status.st_mode) || filesystem.f_type == PROC_SUPER_MAGIC)
		return error_set(err, EINVAL, "it is not a regular file");
	r = readlink(link, file->path, sizeof(file->path) - 1) < 0
	            ? -errno
	            : file_read(AT_FDCWD, link, SECRET_INPUT_MAX, out);
	return r < 0 ? error_errno(err, r, "cannot read it") : 0;
}

static int read_file_as(const struct identity *user, const char *path, struct buffer *out,
                        struct secret_file *file, struct error *err)
{
	int r = identity_enter(user);

	if (r < 0)
		return error_errno(err, r, "cannot act as user %u", user->uid);
	r = read_plain_file(path, out, file, err);
	identity_leave();
	return r;
}

static struct identity identity_of(const struct peer *account)
{
	return (struct identity){ account->uid, account->gid, account->groups,
		                  account->group_count };
}

static _Noreturn void execute(const struct secret_request *request, const struct peer *account,
                              int output)
{
	const Corpoclaw__SecretSource *source = request->source;
	const struct identity user = identity_of(account);
	struct strings argv = {};

	for (size_t i = 0; i < source->n_command; i++)
		strings_add(&argv, source->command[i]);
	clearenv();
	putenv("PATH=" SYSTEM_PATH);
	setenv("HOME", account->real_home, 1);
	setenv("USER", account->name, 1);
	for (const char *const *entry = request->environment; entry && *entry; entry++)
		putenv((char *)*entry);
	for (size_t i = 0; i < source->n_environment; i++)
		putenv(source->environment[i]);
	child_unblock_signals();
	signal(SIGPIPE, SIG_DFL);
	umask(077);
	if (dup2(output, STDOUT_FILENO) >= 0 && fd_close_others(NULL, 0) == 0 && chdir("/") == 0 &&
	    identity_become(&user) == 0)
		execv(source->command[0], argv.items);
	_exit(CANNOT_RUN);
}

static int run_command(const struct secret_request *request, const struct peer *account,
                       struct buffer *out, struct error *err)
{
	const char *program = request->source->command[0];
	int ends[2], status = 0, r;
	pid_t pid;

	if (pipe2(ends, O_CLOEXEC) < 0 || (pid = fork()) < 0)
		return error_errno(err, errno, "cannot start %s", program);
	if (pid == 0)
		execute(request, account, ends[1]);
	close(ends[1]);
	r = fd_read_all(ends[0], SECRET_INPUT_MAX, out);
	if (r < 0)
		kill(pid, SIGKILL);
	close(ends[0]);
	TEMP_FAILURE_RETRY(waitpid(pid, &status, 0));
	if (r < 0)
		return error_set(err, r, "%s printed more than %u KiB", program,
		                 SECRET_INPUT_MAX >> 10);
	if (WIFSIGNALED(status))
		return error_set(err, EIO, "%s died of signal %d", program, WTERMSIG(status));
	if (status)
		return error_set(
			err, EIO, "%s exited with status %d%s", program, WEXITSTATUS(status),
			request->shows_errors ? "" : "; `corpoclaw doctor` shows its errors");
	return 0;
}

int secret_source_read(const struct secret_request *request, struct buffer *out,
                       struct secret_file *file, struct error *err)
{
	const Corpoclaw__SecretSource *source = request->source;
	_cleanup_(peer_free) struct peer account = {};
	_cleanup_free_ char *path = NULL;
	struct identity user;
	int r;

	if (request->caller)
		return read_file_as(request->caller, source->file, out, file, err);
	if ((*source->account || source->n_command) &&
	    peer_of_account(source->account, &account) < 0)
		return error_set(err, ENOENT, "this host has no account '%s'", source->account);
	path = *source->credential ? paths_service_credential(source->credential)
	                           : xstrdup(source->n_command ? source->command[0] : source->file);
	/* Else whoever can change it would choose what is sent, or what is run. */
	r = path_check_trust(path, account.uid, err);
	if (r < 0)
		return r;
	user = identity_of(&account);
	return source->n_command ? run_command(request, &account, out, err)
	                         : read_file_as(&user, path, out, file, err);
}
