/* SPDX-License-Identifier: Apache-2.0 */
#include "plugins/oci/program.h"

#include <ctype.h>
#include <fcntl.h>
#include <sys/wait.h>

#include "base/alloc.h"
#include "base/fd.h"
#include "base/search_path.h"
#include "base/text.h"

#define SUMMARY_MAX 1024
#define ANSWER_MAX (64u << 10)

char *program_find(const char *name)
{
	_cleanup_free_ char *folders = xasprintf("%s:" SYSTEM_PATH, secure_getenv("PATH") ?: "");

	for (char *rest = folders; rest;) {
		_cleanup_free_ char *path = xasprintf("%s/%s", strsep(&rest, ":"), name);

		if (path[0] == '/' && strcmp(path + 1, name) != 0 && access(path, X_OK) == 0)
			return realpath(path, NULL);
	}
	return NULL;
}

int program_ask(const char *const *argv, struct buffer *out)
{
	_cleanup_close_ int reading = -1, writing = -1;
	int ends[2], status = 0, r;
	pid_t pid;

	if (pipe2(ends, O_CLOEXEC) < 0)
		return -errno;
	reading = ends[0];
	writing = ends[1];
	pid = fork();
	if (pid == 0) {
		if (dup2(writing, STDOUT_FILENO) >= 0)
			execv(argv[0], (char *const *)argv);
		_exit(EXIT_FAILURE);
	}
	if (pid < 0)
		return -errno;
	closep(&writing);
	r = fd_read_all(reading, ANSWER_MAX, out);
	closep(&reading);
	TEMP_FAILURE_RETRY(waitpid(pid, &status, 0));
	return r ?: (status || !out->size ? -EIO : 0);
}

void program_summarise_log(int log, struct buffer *out)
{
	char text[SUMMARY_MAX];
	ssize_t size = pread(log, text, sizeof(text), 0);
	size_t kept = 0;

	if (size > 0)
		size = (ssize_t)strnlen(text, size);
	while (size > 0 && isspace((unsigned char)text[size - 1]))
		size--;
	for (ssize_t i = 0; i < size; i++)
		if (text[i] == '\n')
			text[kept++] = ' ';
		else if (text[i] != '\r') /* a guest's console ends its lines with both */
			text[kept++] = text[i];
	if (kept)
		text_escape(out, text, kept);
}
