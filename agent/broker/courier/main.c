/* SPDX-License-Identifier: Apache-2.0 */
/*
 * corpoclaw-courier ID ADDRESS: stands where a sandbox's broker would, with the line to its
 * supervisor as descriptor 3, and carries all to the enclave. It sees HTTPS only as ciphertext.
 */
#include <seccomp.h>
#include <signal.h>
#include <string.h>
#include <sys/resource.h>

#include "agent/broker/courier/upstream.h"
#include "agent/broker/envelope.h"
#include "agent/broker/proxy/entrance.h"
#include "agent/broker/proxy/locate.h"
#include "agent/broker/trunk/line.h"
#include "agent/broker/trunk/strands.h"
#include "agent/confine/confine.h"
#include "agent/enclave/address.h"
#include "agent/enclave/protocol.h"
#include "base/spawn.h"

#define DESCRIPTORS_MAX 1024
#define FRAME_MAX (2u << 20)

static struct line supervisor, trunk;

/* What cannot be logged is not done, so all waits while the supervisor is behind. */
static void report(const Broker__Report *message)
{
	if (channel_send(&supervisor.channel, &message->base) < 0 ||
	    channel_flush(&supervisor.channel, CHANNEL_FOREVER) < 0)
		_exit(EXIT_FAILURE);
}

static _Noreturn void lose(const char *why)
{
	report(BROKER_REPORT(LOST, .lost = (char *)why));
	_exit(EXIT_FAILURE);
}

static void send_frame(const Enclave__Frame *frame)
{
	line_send(&trunk, &frame->base);
}

static void send_order(Broker__Order *order)
{
	send_frame(ENCLAVE_FRAME(ORDER, .order = order));
}

static void dial_failed(const Broker__Dial *dial)
{
	send_order(BROKER_ORDER(UNREACHED, .unreached = (Broker__Dial *)dial));
}

static void welcome(Broker__Service service, int fd, uint16_t port)
{
	Broker__Door door = BROKER__DOOR__INIT;

	door.service = service;
	door.port = port;
	strand_offer(ENCLAVE_FRAME(VISITOR, .visitor = &door), fd);
}

static void welcome_https(int fd, uint16_t port)
{
	welcome(BROKER__SERVICE__SERVICE_HTTPS, fd, port);
}

static void welcome_ssh(int fd, uint16_t port)
{
	welcome(BROKER__SERVICE__SERVICE_SSH_AGENT, fd, port);
}

static void obey(void *message)
{
	_cleanup_message_ Broker__Order *order = message;
	struct error err;

	if (order->type_case == BROKER__ORDER__TYPE_DOOR) {
		entrance_open(order->door->service ? welcome_ssh : welcome_https, order->door->port,
		              channel_take_fd(&supervisor.channel, 0));
		return;
	}
	send_order(order);
	if (order->type_case == BROKER__ORDER__TYPE_NARROW)
		plan_narrow();
	if (order->type_case == BROKER__ORDER__TYPE_PLAN &&
	    upstreams_follow(TAKE_PTR(order), &err) < 0)
		lose(err.message);
}

static void hear(void *message)
{
	_cleanup_message_ Enclave__Frame *frame = message;

	if (frame->type_case == ENCLAVE__FRAME__TYPE_REPORT) {
		if (frame->report->type_case == BROKER__REPORT__TYPE_LEFT)
			_exit(EXIT_SUCCESS);
		report(frame->report);
	} else if (frame->type_case == ENCLAVE__FRAME__TYPE_DIAL) {
		upstream_dial(frame);
	} else if (!strands_hear(frame)) {
		lose("it has broken the protocol");
	}
}

static void supervisor_ended(int cause)
{
	_exit(cause == -EPIPE ? EXIT_SUCCESS : EXIT_FAILURE);
}

static void trunk_ended(int cause)
{
	lose(cause == -EPIPE ? "the connection has ended" : strerrordesc_np(-cause));
}

static int confine(uid_t id, pid_t parent)
{
	static const int calls[] = {
		SCMP_SYS(accept4),   SCMP_SYS(bind),        SCMP_SYS(connect),
		SCMP_SYS(epoll_ctl), SCMP_SYS(epoll_pwait), SCMP_SYS(epoll_wait),
		SCMP_SYS(fcntl),     SCMP_SYS(getsockname), SCMP_SYS(getsockopt),
		SCMP_SYS(poll),      SCMP_SYS(ppoll),       SCMP_SYS(read),
		SCMP_SYS(recvfrom),  SCMP_SYS(recvmsg),     SCMP_SYS(sendmsg),
		SCMP_SYS(sendto),    SCMP_SYS(setsockopt),  SCMP_SYS(shutdown),
		SCMP_SYS(write),     SCMP_SYS(writev),
	};

	setrlimit(RLIMIT_NOFILE, &(struct rlimit){ DESCRIPTORS_MAX, DESCRIPTORS_MAX });
	return confine_process(&(struct confinement){ .id = id,
	                                              .parent = parent,
	                                              .calls = calls,
	                                              .call_count = ARRAY_SIZE(calls),
	                                              .makes_ip_sockets = true });
}

int main(int count, char **arguments)
{
	uid_t id = count == 3 ? strtoul(arguments[1], NULL, 10) : 0;
	struct enclave_address address;
	pid_t parent = getppid();
	struct error err;
	int fd, r;

	if (!id || id == (uid_t)-1 || enclave_address_parse(arguments[2], false, &address, NULL)) {
		fputs("corpoclaw-courier is started by a sandbox's supervisor\n", stderr);
		return 2;
	}
	signal(SIGPIPE, SIG_IGN);
	supervisor = (struct line){ &broker__order__descriptor, obey, supervisor_ended,
		                    .channel = { .fd = SPAWN_FIRST_FD } };
	trunk = (struct line){ &enclave__frame__descriptor, hear, trunk_ended,
		               .channel = { .receive_max = FRAME_MAX, .reads_ahead = true } };
	fd = enclave_connect(&address);
	r = fd < 0 ? fd : loop_open();
	r = r ?: locate_open();
	r = r ?: confine(id, parent);
	if (r < 0) {
		error_format(&err, -r, fd < 0 ? "cannot connect" : "its courier cannot start");
		lose(err.message);
	}
	line_open(&supervisor, SPAWN_FIRST_FD);
	line_open(&trunk, fd);
	strands_open(true, send_frame);
	upstreams_open(dial_failed);
	send_frame(ENCLAVE_FRAME(HELLO, .hello = ENCLAVE_PROTOCOL));
	for (;;)
		loop_turn();
}
