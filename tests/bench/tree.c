/* SPDX-License-Identifier: Apache-2.0 */
/*
 * bench-tree COUNT (ADDRESS | /PATH/cgroup.kill): a tree of idle processes that brings about its
 * own end. At SIGUSR1 its root puts the time in descriptor 3, and then connects or writes.
 */
#include <arpa/inet.h>
#include <err.h>
#include <fcntl.h>
#include <signal.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <time.h>
#include <unistd.h>

#define STAMP_FD 3
#define PORT 9000

/* Returns once every child is running. */
static void grow(long count)
{
	int ready[2];
	char byte;

	if (pipe(ready) < 0)
		err(EXIT_FAILURE, "pipe");
	for (long i = 1; i < count; i++) {
		pid_t pid = fork();

		if (pid < 0)
			err(EXIT_FAILURE, "fork");
		if (pid == 0 && close_range(STAMP_FD, ~0U, 0) == 0)
			pause();
	}
	close(ready[1]);
	if (read(ready[0], &byte, 1) < 0)
		err(EXIT_FAILURE, "read");
}

static uint64_t *map_stamp(void)
{
	void *stamp;

	if (memfd_create("stamp", 0) != STAMP_FD || ftruncate(STAMP_FD, sizeof(uint64_t)) < 0)
		err(EXIT_FAILURE, "cannot make descriptor %d", STAMP_FD);
	stamp = mmap(NULL, sizeof(uint64_t), PROT_WRITE, MAP_SHARED | MAP_POPULATE, STAMP_FD, 0);
	if (stamp == MAP_FAILED)
		err(EXIT_FAILURE, "mmap");
	return stamp;
}

int main(int argc, char **argv)
{
	struct sockaddr_in peer = { .sin_family = AF_INET, .sin_port = htons(PORT) };
	volatile uint64_t *stamp = map_stamp();
	struct timespec now;
	sigset_t trigger;
	int fd, connects, r;

	if (argc != 3)
		errx(EXIT_FAILURE, "usage: bench-tree COUNT (ADDRESS | /PATH/cgroup.kill)");
	grow(strtol(argv[1], NULL, 10));
	connects = inet_pton(AF_INET, argv[2], &peer.sin_addr);
	fd = connects ? socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK, 0) : open(argv[2], O_WRONLY);
	sigemptyset(&trigger);
	sigaddset(&trigger, SIGUSR1);
	if (fd < 0 || sigprocmask(SIG_BLOCK, &trigger, NULL) < 0 ||
	    write(STDOUT_FILENO, "\n", 1) < 0 || sigwaitinfo(&trigger, NULL) < 0)
		err(EXIT_FAILURE, "%s", argv[2]);

	clock_gettime(CLOCK_MONOTONIC, &now);
	*stamp = now.tv_sec * UINT64_C(1000000000) + now.tv_nsec;
	r = connects ? connect(fd, (struct sockaddr *)&peer, sizeof(peer)) : (int)write(fd, "1", 1);
	if (r < 0 && !connects) /* a connection may well be refused */
		err(EXIT_FAILURE, "%s", argv[2]);
	return pause();
}
