/* SPDX-License-Identifier: Apache-2.0 */
/*
 * corpoclaw-broker ID [relayed]: a sandbox's broker, with the line to its supervisor as descriptor
 * 3. A relayed one has no network, and the line is to its warden.
 */
#include <openssl/rand.h>
#include <seccomp.h>
#include <signal.h>
#include <sys/resource.h>

#include "agent/broker/envelope.h"
#include "agent/broker/mcp/gateway.h"
#include "agent/broker/program.h"
#include "agent/broker/proxy/authority.h"
#include "agent/broker/proxy/entrance.h"
#include "agent/broker/proxy/locate.h"
#include "agent/broker/proxy/relayed.h"
#include "agent/broker/proxy/secrets.h"
#include "agent/broker/proxy/visitor.h"
#include "agent/confine/confine.h"
#include "base/message.h"
#include "base/spawn.h"

#define DESCRIPTORS_MAX 1024

static bool relayed;

static void take_plan(Broker__Order *order)
{
	Broker__Ready ready = BROKER__READY__INIT;
	struct error err;
	int r = locate_use_servers(order->plan->dns, &err);

	if (r < 0)
		message_free(order);
	else
		r = plan_adopt(order, &err);
	origins_retire();
	visitors_review();
	gateways_review();
	ready.failure = r < 0 ? err.message : "";
	ready.authority = message_bytes(authority_pem()->data ?: "");
	monitor_report(BROKER_REPORT(READY, .ready = &ready));
}

static void obey(Broker__Order *order)
{
	switch (order->type_case) {
	case BROKER__ORDER__TYPE_PLAN:
		take_plan(order);
		return;
	case BROKER__ORDER__TYPE_DOOR:
		entrance_open(entrance_service_for(order->door->service), order->door->port,
		              monitor_take_fd(0));
		break;
	case BROKER__ORDER__TYPE_VISITOR:
		relayed_welcome(order->visitor, monitor_take_fd(0));
		break;
	case BROKER__ORDER__TYPE_UNREACHED:
		relayed_note_failure(order->unreached);
		break;
	case BROKER__ORDER__TYPE_SECRET:
		secrets_take(order->secret);
		break;
	case BROKER__ORDER__TYPE_SVID:
		origins_take_svid(order->svid);
		break;
	case BROKER__ORDER__TYPE_REVOKE:
		token_revoke(order->revoke);
		visitors_review();
		gateways_review();
		break;
	case BROKER__ORDER__TYPE_NARROW:
		plan_narrow();
		origins_retire();
		visitors_review();
		gateways_review();
		break;
	case BROKER__ORDER__TYPE_TOOL_PIPES:
		tools_attach(order->tool_pipes, monitor_take_fd(0), monitor_take_fd(1),
		             monitor_take_fd(2));
		break;
	case BROKER__ORDER__TYPE_FINISH:
		visitors_dismiss();
		gateways_finish();
		if (relayed)
			relayed_leave();
		monitor_leave();
	default:
		/* An order that is not understood may have been one that forbids. */
		_exit(EXIT_FAILURE);
	}
	message_free(order);
}

static int confine(uid_t id, pid_t parent)
{
	static const int calls[] = {
		SCMP_SYS(accept4),     SCMP_SYS(bind),
		SCMP_SYS(connect),     SCMP_SYS(epoll_ctl),
		SCMP_SYS(epoll_pwait), SCMP_SYS(epoll_wait),
		SCMP_SYS(fcntl),       SCMP_SYS(getsockname),
		SCMP_SYS(poll),        SCMP_SYS(ppoll),
		SCMP_SYS(read),        SCMP_SYS(recvfrom),
		SCMP_SYS(recvmsg),     SCMP_SYS(sendmsg),
		SCMP_SYS(sendto),      SCMP_SYS(setsockopt),
		SCMP_SYS(shutdown),    SCMP_SYS(sysinfo),
		SCMP_SYS(write),       SCMP_SYS(writev),
		SCMP_SYS(socketpair), /* only if relayed */
	};
	const struct rlimit descriptors = { DESCRIPTORS_MAX, DESCRIPTORS_MAX };

	setrlimit(RLIMIT_NOFILE, &descriptors);
	return confine_process(&(struct confinement){ .id = id,
	                                              .parent = parent,
	                                              .calls = calls,
	                                              .call_count = ARRAY_SIZE(calls) - !relayed,
	                                              .makes_ip_sockets = !relayed });
}

int main(int count, char **arguments)
{
	uid_t id = count == 2 || count == 3 ? strtoul(arguments[1], NULL, 10) : 0;
	pid_t parent = getppid();
	uint8_t byte;
	int r;

	if (!id || id == (uid_t)-1) {
		fputs("corpoclaw-broker is started by a sandbox's supervisor\n", stderr);
		return 2;
	}
	relayed = count == 3 && !strcmp(arguments[2], BROKER_RELAYED);
	signal(SIGPIPE, SIG_IGN);
	/* All that the libraries read from files, they read now. */
	tzset();
	json_object_seed(0);
	origins_open(relayed);
	visitors_open();
	r = RAND_bytes(&byte, 1) == 1 ? 0 : -EIO;
	r = r ?: loop_open();
	r = r || relayed ? r : locate_open();
	r = r ?: confine(id, parent);
	if (r < 0) {
		fprintf(stderr, "corpoclaw-broker: cannot start: %s\n", strerror(-r));
		return 1;
	}
	monitor_open(SPAWN_FIRST_FD, obey);
	for (;;)
		loop_turn();
}
