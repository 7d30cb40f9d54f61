/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/image/child.h"

#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include "base/child.h"
#include "base/fd.h"

#define OUTPUT_MAX (8U << 20)

_Noreturn void image_child_fail(const char *action)
{
	dprintf(STDERR_FILENO, "cannot %s: %m", action);
	_exit(EXIT_FAILURE);
}

static void prepare(const struct image_child *child, int folder, const int passed[2])
{
	const int fds[] = { open("/dev/null", O_RDONLY | O_CLOEXEC), child->output,
		            child->complaints, passed[0], passed[1] };

	if (fchdir(folder) < 0 || child_replace_fds(fds, passed[0] < 0 ? 3 : 5) < 0)
		_exit(EXIT_FAILURE);
	child_unblock_signals();
}

int image_child_fork(struct image_child *child, int folder, const int passed[2], struct error *err)
{
	_cleanup_close_ int output = memfd_create("output", MFD_CLOEXEC);
	_cleanup_close_ int complaints = memfd_create("complaints", MFD_CLOEXEC);
	pid_t pid = output < 0 || complaints < 0 ? -1 : fork();

	if (pid < 0)
		return error_errno(err, errno, "cannot start a process");
	*child = (struct image_child){ pid, TAKE_FD(output), TAKE_FD(complaints) };
	if (pid == 0)
		prepare(child, folder, passed);
	return pid;
}

int image_child_finish(struct image_child *child, const char *name, struct buffer *output,
                       struct error *err)
{
	_cleanup_close_ int printed = TAKE_FD(child->output);
	_cleanup_close_ int complaints = TAKE_FD(child->complaints);
	char words[1024];
	ssize_t length;
	int status, r;

	if (TEMP_FAILURE_RETRY(waitpid(child->pid, &status, 0)) < 0)
		return error_errno(err, errno, "cannot wait for %s", name);
	if (WIFSIGNALED(status))
		return error_set(err, EIO, "%s died: %s", name, strsignal(WTERMSIG(status)));
	if (WEXITSTATUS(status)) {
		length = pread(complaints, words, sizeof(words), 0);
		while (length > 0 && words[length - 1] == '\n')
			length--;
		if (length <= 0)
			return error_set(err, EIO, "%s failed", name);
		return error_set(err, EINVAL, "%.*s", (int)length, words);
	}
	r = lseek(printed, 0, SEEK_SET) < 0 ? -errno : fd_read_all(printed, OUTPUT_MAX, output);
	return r < 0 ? error_errno(err, r, "cannot read the output of %s", name) : 0;
}
