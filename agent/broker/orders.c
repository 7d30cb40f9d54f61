/* SPDX-License-Identifier: Apache-2.0 */
/* What a supervisor tells its broker. */
#include <signal.h>
#include <sys/pidfd.h>

#include "agent/broker/broker.h"
#include "agent/broker/envelope.h"
#include "agent/sandbox/supervisor.h"

/* The socket holds megabytes, so only a broker that has long stopped reading makes us wait. */
#define SEND_PATIENCE_MS 5000

void supervisor_order_broker(struct supervisor *supervisor, const Broker__Order *order, int fd)
{
	struct broker_link *broker = supervisor->broker;
	int copy, r;

	if (!broker || broker->finishing || broker->channel.out.size)
		return;
	copy = fd < 0 ? -1 : fcntl(fd, F_DUPFD_CLOEXEC, 0);
	r = fd >= 0 && copy < 0 ? -errno
	                        : channel_send_fds(&broker->channel, &order->base, &copy, fd >= 0);
	r = r ?: channel_flush(&broker->channel, SEND_PATIENCE_MS);
	/* Of a broker that has gone we hear when its last reports are in. */
	if (r < 0 && r != -EPIPE && r != -ECONNRESET && !supervisor->ending) {
		error_errno(&supervisor->failure, r, "the sandbox's broker takes no orders");
		supervisor_end(supervisor, ENDING_ERROR);
	}
}

void supervisor_narrow_broker(struct supervisor *supervisor)
{
	supervisor_order_broker(supervisor, BROKER_ORDER(NARROW, .narrow = true), -1);
}

void supervisor_send_svid(struct supervisor *supervisor, const Broker__Svid *svid)
{
	supervisor_order_broker(supervisor, BROKER_ORDER(SVID, .svid = (Broker__Svid *)svid), -1);
}

void supervisor_send_secret(struct supervisor *supervisor, const struct held_secret *secret)
{
	Broker__Secret message = BROKER__SECRET__INIT;

	if (secret->form == SECRET_ROOTS)
		return;
	message.name = secret->name;
	message.value = message_guarded_bytes(&secret->value.value);
	message.expires_ns = secret->value.expires_ns;
	supervisor_order_broker(supervisor, BROKER_ORDER(SECRET, .secret = &message), -1);
}

void supervisor_hold_broker(struct supervisor *supervisor, bool held)
{
	struct broker_link *broker = supervisor->broker;

	if (!broker || broker->finishing || broker->held == held)
		return;
	broker->held = held;
	pidfd_send_signal(broker->pidfd, held ? SIGSTOP : SIGCONT, NULL, 0);
}
