/* SPDX-License-Identifier: Apache-2.0 */
/* The guest's life: one connection, one launch, and the power off. */
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/reboot.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "base/child.h"
#include "base/fd.h"
#include "base/spawn.h"
#include "plugins/guest/relay.h"
#include "plugins/guest/sealed/guest.h"

#define SEALED_ORDER_MAX 512
#define STOP_PATIENCE_S 10

struct order {
	struct order_header header;
	uint8_t body[SEALED_ORDER_MAX];
};

/* There is no ACPI to cut the power. QEMU ends at a reset. */
static _Noreturn void power_off(void)
{
	reboot(RB_AUTOBOOT);
	_exit(EXIT_FAILURE); /* and the kernel panics */
}

/* The host can put off the power off, by not listening. By then nothing else is left. */
static _Noreturn void leave(const struct guest *guest, unsigned int type, unsigned int value)
{
	workload_kill();
	channel_tell(guest, type, value, 0);
	relay_drain(guest->relay, STREAM_CONTROL);
	relay_await_drained(guest->relay);
	power_off();
}

static struct reader take_order(const struct guest *guest, enum order_type type,
                                struct order *order)
{
	if (fd_read_exact(guest->control, &order->header, sizeof(order->header)) < 0 ||
	    order->header.tag != type || order->header.size > sizeof(order->body) ||
	    fd_read_exact(guest->control, order->body, order->header.size) < 0)
		leave(guest, GUEST_FAILED, GUEST_STEP_ORDER);
	return reader_of(order->body, order->header.size);
}

static int join_network(struct order_value field, struct sealed *sealed)
{
	struct corpoclaw_network network = {};

	if (!field.data)
		return -EBADMSG;
	memcpy(&network, field.data, MIN(field.size, sizeof(network)));
	memcpy(sealed->nameserver, network.gateway4, sizeof(sealed->nameserver));
	return network_up(&network);
}

static int open_line(const struct guest *guest, struct sealed *sealed)
{
	_cleanup_close_ int far_end = -1;

	return spawn_socket_pair(SOCK_STREAM, &sealed->line, &far_end)
	               ?: relay_attach(guest->relay, STREAM_CHALLENGE, far_end,
	                               MUX_READS | MUX_WRITES);
}

/* With no console, init may have been given no standard streams. */
static int silence_streams(void)
{
	int null = open("/dev/null", O_RDWR);

	for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
		if (null < 0 || dup2(null, fd) < 0)
			return -errno;
	return fd_close_others(NULL, 0);
}

static int watch_signals(void)
{
	sigset_t signals;

	sigemptyset(&signals);
	sigaddset(&signals, SIGCHLD);
	sigaddset(&signals, SIGALRM);
	sigprocmask(SIG_BLOCK, &signals, NULL);
	return signalfd(-1, &signals, SFD_CLOEXEC);
}

/* A status could carry eight bits of the command's, so the host learns only whether it was 0. */
static void hear_signal(const struct guest *guest, pid_t command)
{
	struct signalfd_siginfo event;
	int status;
	pid_t pid;

	if (read(guest->children, &event, sizeof(event)) < 0 || event.ssi_signo == SIGALRM)
		leave(guest, INIT_EXITED, EXIT_FAILURE);
	while ((pid = waitpid(-1, &status, WNOHANG | __WALL)) > 0)
		if (pid == command)
			leave(guest, INIT_EXITED, status ? EXIT_FAILURE : EXIT_SUCCESS);
}

/* Whatever the host has to say now is a stop, so it cannot pick the signal. */
static _Noreturn void serve(const struct guest *guest, pid_t command)
{
	struct pollfd fds[] = { { .fd = guest->children, .events = POLLIN },
		                { .fd = guest->control, .events = POLLIN } };

	for (;;) {
		poll(fds, ARRAY_SIZE(fds), -1);
		if (fds[0].revents)
			hear_signal(guest, command);
		if (!fds[1].revents)
			continue;
		fds[1].fd = -1;
		kill(command, SIGTERM);
		alarm(STOP_PATIENCE_S);
	}
}

static _Noreturn void become_command(const struct guest *guest, struct sealed *sealed)
{
	child_unblock_signals();
	channel_tell(guest, GUEST_FAILED,
	             workload_join() < 0 ? GUEST_STEP_LIMITS : sealed_start(sealed), 0);
	_exit(EXIT_FAILURE);
}

int main(void)
{
	static struct guest guest = { .listener = -1, .channel = -1, .sandbox_init = -1 };
	static struct sealed sealed;
	struct order order;
	pid_t command;

	umask(0);
	if (boot_prepare() < 0 || silence_streams() < 0 || (guest.children = watch_signals()) < 0 ||
	    workload_create() < 0 || furnish_prepare() < 0 || channel_listen(&guest) < 0 ||
	    channel_open(&guest) < 0)
		power_off();
	if (join_network(order_find(take_order(&guest, ORDER_WAKE, &order), FIELD_NETWORK),
	                 &sealed) < 0)
		leave(&guest, GUEST_FAILED, GUEST_STEP_NETWORK);
	channel_tell(&guest, GUEST_READY, GUEST_PROTOCOL_VERSION, 0);

	take_order(&guest, ORDER_LAUNCH, &order);
	channel_tell(&guest, INIT_STARTED, 0, 0);
	command = open_line(&guest, &sealed) < 0 ? -1 : fork();
	if (command < 0)
		leave(&guest, GUEST_FAILED, GUEST_STEP_SEALED_COMMAND);
	if (command == 0)
		become_command(&guest, &sealed);
	serve(&guest, command);
}
