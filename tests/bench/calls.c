/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Loops of system calls, charged with all that the machine does until it is quiet again: what a
 * daemon makes of a call counts too. Under QEMU's -icount a nanosecond is an instruction.
 *
 *   calls ROUNDS [open|exec|refused|flood COUNT PATH[:PATH...]]...
 *
 * Each loop prints a line: the nanoseconds for one call, in each round.
 */
#include <err.h>
#include <fcntl.h>
#include <spawn.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define PATHS_MAX 8
#define PAUSE_US 300000 /* longer than the agent puts off a sync */
#define QUIET_NS_PER_US 3
#define QUIET_BEFORE_US 600000 /* so that the last run's teardown is over */
#define QUIET_AFTER_US 50000
#define PAUSES_MAX 100
/* On one processor, a reader keeps up only if it gets a turn before its buffer is full. */
#define REFUSALS_AT_ONCE 200

/* Of every task, up to the last switch. */
static uint64_t busy_ns(void)
{
	FILE *file = fopen("/proc/schedstat", "re");
	unsigned long long busy, total = 0;
	char line[1024];

	if (!file)
		err(1, "/proc/schedstat");
	while (fgets(line, sizeof(line), file))
		/* NOLINTNEXTLINE(cert-err34-c) */
		if (sscanf(line, "cpu%*u %*u %*u %*u %*u %*u %*u %llu", &busy) == 1)
			total += busy;
	fclose(file);
	return total;
}

/* Returns the count as it was before the first such time in which next to nothing ran. */
static uint64_t await_quiet(uint64_t quiet_us)
{
	for (int i = 0; i < PAUSES_MAX; i++) {
		uint64_t before;

		usleep(PAUSE_US);
		before = busy_ns();
		usleep(quiet_us);
		if (busy_ns() - before < quiet_us * QUIET_NS_PER_US)
			return before;
	}
	errx(1, "the machine never falls quiet");
}

static void open_file(char *path)
{
	int fd = open(path, O_RDONLY);

	if (fd < 0)
		err(1, "%s", path);
	close(fd);
}

static void be_refused(char *path)
{
	if (open(path, O_RDONLY) >= 0)
		errx(1, "%s was opened", path);
}

static void be_refused_in_bursts(char *path)
{
	static unsigned int made;

	be_refused(path);
	if (++made % REFUSALS_AT_ONCE == 0)
		usleep(20000);
}

static void run_program(char *path)
{
	int status;
	pid_t pid;

	if (posix_spawn(&pid, path, NULL, NULL, (char *[]){ path, NULL }, (char *[]){ NULL }) ||
	    waitpid(pid, &status, 0) < 0 || status)
		errx(1, "%s failed", path);
}

typedef void call_function(char *path);

static call_function *find_loop(const char *name)
{
	if (!strcmp(name, "open"))
		return open_file;
	if (!strcmp(name, "exec"))
		return run_program;
	return !strcmp(name, "refused") ? be_refused_in_bursts : be_refused;
}

static void measure(long rounds, const char *loop, long count, char *list)
{
	call_function *call = find_loop(loop);
	char *paths[PATHS_MAX];
	size_t path_count = 0;

	do
		paths[path_count++] = strsep(&list, ":");
	while (list && path_count < PATHS_MAX);
	for (size_t i = 0; i < path_count; i++)
		call(paths[i]); /* fills the caches */
	sync();
	await_quiet(QUIET_BEFORE_US);
	for (long round = 0; round < rounds; round++) {
		uint64_t began = busy_ns();

		for (long turn = 0; turn < count; turn++)
			call(paths[turn % path_count]);
		printf("%.1f ", (double)(await_quiet(QUIET_AFTER_US) - began) / (double)count);
	}
	putchar('\n');
}

/* With no arguments it is the program that `exec` runs. */
int main(int argc, char **argv)
{
	for (int i = 2; i + 2 < argc; i += 3)
		measure(strtol(argv[1], NULL, 10), argv[i], strtol(argv[i + 1], NULL, 10),
		        argv[i + 2]);
	return 0;
}
