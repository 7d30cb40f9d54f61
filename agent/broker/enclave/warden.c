/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/broker/enclave/warden.h"

#include <seccomp.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/socket.h>

#include "agent/broker/enclave/vetting.h"
#include "agent/broker/envelope.h"
#include "agent/broker/trunk/strands.h"
#include "agent/confine/confine.h"
#include "agent/enclave/protocol.h"
#include "agent/rootfs/rootfs.h"
#include "agent/token/token.h"
#include "base/spawn.h"

#define FRAME_MAX (8u << 20)
#define DESCRIPTORS_MAX 1024
#define MEMORY_MAX (512u << 20)
#define FAREWELL_MS 5000

static const struct secret_sources *sources;
static struct line host, broker;
static struct buffer system_roots;
static char *authority;
static bool greeted;

static void send_frame(const Enclave__Frame *frame)
{
	line_send(&host, &frame->base);
}

static void send_last(struct channel *channel, Broker__Report *report)
{
	if (!channel_send(channel, &ENCLAVE_FRAME(REPORT, .report = report)->base))
		channel_flush(channel, FAREWELL_MS);
}

static void send_loss(struct channel *channel, const char *why)
{
	send_last(channel, BROKER_REPORT(LOST, .lost = (char *)why));
}

int warden_turn_away(int fd, const char *why)
{
	_cleanup_(channel_close) struct channel channel = { .fd = fd };

	send_loss(&channel, why);
	return -ECONNREFUSED;
}

void warden_give_up(const char *why)
{
	send_loss(&host.channel, why);
	_exit(EXIT_FAILURE);
}

void warden_report(Broker__Report *report)
{
	send_frame(ENCLAVE_FRAME(REPORT, .report = report));
}

void warden_order(const Broker__Order *order, int fd)
{
	line_send_now(&broker, &order->base, fd);
}

static void reply(const char *failure, ProtobufCBinaryData value)
{
	Broker__Reply message = BROKER__REPLY__INIT;

	message.failure = (char *)failure;
	message.value = value;
	warden_report(BROKER_REPORT(REPLY, .reply = &message));
}

static int take_plan(const Broker__Plan *wish, bool adopts, struct error *err)
{
	_cleanup_(arena_free) struct arena arena = {};
	Broker__Plan *plan;
	int r = vetting_make_plan(sources, wish, &arena, &plan, err) ?: holdings_furnish(plan, err);

	if (r < 0 || !adopts)
		return r;
	plan->token_key = minter_key();
	plan->system_roots = message_bytes(system_roots.data ?: "");
	warden_order(BROKER_ORDER(PLAN, .plan = plan), -1);
	holdings_settle(plan);
	return 0;
}

static void attest(ProtobufCBinaryData challenge)
{
	_cleanup_message_ Enclave__Delivery *delivery = NULL;
	_cleanup_buffer_ struct buffer input = {};
	uint8_t nonce[ENCLAVE_NONCE_SIZE];

	if (!authority || challenge.len != ENCLAVE_CHALLENGE_SIZE)
		warden_give_up("the host's challenge is malformed, or early");
	enclave_make_nonce(challenge, authority, &input, nonce);
	delivery = holdings_attest(nonce);
	reply(delivery->failure, delivery->evidence);
}

static void obey(const Broker__Order *order)
{
	_cleanup_free_ char *text = NULL;
	struct error err;
	int r;

	switch (order->type_case) {
	case BROKER__ORDER__TYPE_PLAN:
		if (take_plan(order->plan, true, &err) < 0)
			warden_give_up(err.message);
		return;
	case BROKER__ORDER__TYPE_TRIAL:
		r = take_plan(order->trial, false, &err);
		break;
	case BROKER__ORDER__TYPE_PROBE:
		r = holdings_load(order->probe, &err);
		break;
	case BROKER__ORDER__TYPE_MINT:
		r = minter_mint(order->mint, &text, &err);
		break;
	case BROKER__ORDER__TYPE_VERIFY:
		r = minter_verify(order->verify, &err);
		break;
	case BROKER__ORDER__TYPE_CHALLENGE:
		return attest(order->challenge);
	case BROKER__ORDER__TYPE_REVOKE:
		if (!token_is_id(order->revoke))
			warden_give_up("the host has revoked what is no token's id");
		return warden_order(order, -1);
	case BROKER__ORDER__TYPE_ANSWER:
		if ((unsigned int)order->answer->fate > BROKER__FATE__FATE_EXPIRED)
			warden_give_up("the host's answer is malformed");
		return warden_order(order, -1);
	case BROKER__ORDER__TYPE_NARROW:
	case BROKER__ORDER__TYPE_FINISH:
	case BROKER__ORDER__TYPE_UNREACHED:
		return warden_order(order, -1);
	default:
		warden_give_up("it takes no such order from the host");
	}
	reply(r < 0 ? err.message : "", message_bytes(text ?: ""));
}

static void admit(const Enclave__Frame *opening)
{
	struct strand *strand = strand_accept(opening);
	int ours = -1, theirs = -1;

	if (!strand)
		return;

	if (authority &&
	    (unsigned int)opening->visitor->service <= BROKER__SERVICE__SERVICE_SSH_AGENT &&
	    !spawn_socket_pair(SOCK_STREAM | SOCK_NONBLOCK, &ours, &theirs))
		warden_order(BROKER_ORDER(VISITOR, .visitor = opening->visitor), theirs);
	strand_attach(strand, ours);
}

static void hear_host(void *message)
{
	_cleanup_message_ Enclave__Frame *frame = message;

	if (!greeted &&
	    (frame->type_case != ENCLAVE__FRAME__TYPE_HELLO || frame->hello != ENCLAVE_PROTOCOL))
		warden_give_up("it speaks another protocol than the host; it is CorpoClaw " //
		               CORPOCLAW_VERSION);
	else if (!greeted)
		greeted = true;
	else if (frame->type_case == ENCLAVE__FRAME__TYPE_ORDER)
		obey(frame->order);
	else if (frame->type_case == ENCLAVE__FRAME__TYPE_VISITOR)
		admit(frame);
	else if (!strands_hear(frame))
		warden_give_up("the host has broken the protocol");
}

static void hear_broker(void *message)
{
	_cleanup_message_ Broker__Report *report = message;

	switch (report->type_case) {
	case BROKER__REPORT__TYPE_DIAL:
		return strand_offer(ENCLAVE_FRAME(DIAL, .dial = report->dial),
		                    channel_take_fd(&broker.channel, 0));
	case BROKER__REPORT__TYPE_STALE_SECRET:
		return holdings_doubt(report->stale_secret);
	case BROKER__REPORT__TYPE_LEFT:
		send_last(&host.channel, report);
		_exit(EXIT_SUCCESS);
	case BROKER__REPORT__TYPE_READY:
		/* Else its old plan would stay, beside the secrets of the new one. */
		if (*report->ready->failure)
			warden_give_up(report->ready->failure);
		authority = authority ?: message_text(report->ready->authority);
		return warden_report(report);
	default:
		return warden_report(report);
	}
}

static void host_ended(_unused_ int cause)
{
	_exit(EXIT_FAILURE);
}

static void broker_ended(_unused_ int cause)
{
	warden_give_up("its broker has died");
}

static int confine(pid_t parent)
{
	static const int calls[] = {
		SCMP_SYS(epoll_ctl), SCMP_SYS(epoll_pwait), SCMP_SYS(epoll_wait), SCMP_SYS(poll),
		SCMP_SYS(ppoll),     SCMP_SYS(recvfrom),    SCMP_SYS(recvmsg),    SCMP_SYS(sendmsg),
		SCMP_SYS(shutdown),  SCMP_SYS(socketpair),  SCMP_SYS(write),
	};

	setrlimit(RLIMIT_NOFILE, &(struct rlimit){ DESCRIPTORS_MAX, DESCRIPTORS_MAX });
	setrlimit(RLIMIT_DATA, &(struct rlimit){ MEMORY_MAX, MEMORY_MAX });
	return confine_process(&(struct confinement){ .id = HELPER_FIRST_ID + getpid(),
	                                              .parent = parent,
	                                              .calls = calls,
	                                              .call_count = ARRAY_SIZE(calls),
	                                              .sends_on_connections = true });
}

void warden_run(const struct secret_sources *all, struct warden_lines lines, pid_t parent)
{
	int r = confine_shed_inheritance((int[]){ lines.host, lines.broker, lines.steward }, 3);

	sources = all;
	host = (struct line){ &enclave__frame__descriptor, hear_host, host_ended,
		              .channel = { lines.host, FRAME_MAX, .reads_ahead = true } };
	broker = (struct line){ &broker__report__descriptor, hear_broker, broker_ended,
		                .channel = { .wipes_sent = true } };
	rootfs_read_host_roots(&system_roots);
	minter_open();
	r = r ?: loop_open();
	if (r < 0 || confine(parent) < 0)
		warden_give_up("its warden cannot give up root's rights");
	line_open(&host, lines.host);
	line_open(&broker, lines.broker);
	holdings_open(sources, lines.steward);
	strands_open(false, send_frame);
	for (;;)
		loop_turn();
}
