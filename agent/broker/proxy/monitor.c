/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/broker/proxy/monitor.h"

#include <arpa/inet.h>
#include <string.h>

#include "agent/api/channel.h"
#include "agent/broker/envelope.h"
#include "agent/broker/proxy/loop.h"
#include "base/alloc.h"

#define BATCH_MS 20
#define BACKLOG_MAX (1u << 20)

static struct channel channel = CHANNEL_INIT;
static struct loop_watch watch;
static struct loop_timer batch;
static void (*obeys)(Broker__Order *order);
static struct question **questions;
static size_t question_count;

static void flush(int timeout_ms)
{
	int r = channel_flush(&channel, timeout_ms);

	/* What cannot be logged is not done. */
	if (r < 0 && r != -EAGAIN)
		_exit(EXIT_FAILURE);
	loop_timer_stop(&batch);
	loop_want(&watch, r ? EPOLLIN | EPOLLOUT : EPOLLIN);
}

static void batch_due(_unused_ void *context)
{
	flush(0);
}

void monitor_report(const Broker__Report *report)
{
	size_t start = channel.out.size;
	uint32_t size;

	buffer_extend(&channel.out, sizeof(size));
	message_pack(&report->base, &channel.out);
	size = htonl(channel.out.size - start - sizeof(size));
	memcpy(channel.out.data + start, &size, sizeof(size));
	if (channel.out.size > BACKLOG_MAX)
		flush(CHANNEL_FOREVER);
	else if (report->type_case != BROKER__REPORT__TYPE_REQUEST)
		flush(0);
	else if (!batch.due_ns)
		loop_timer_start(&batch, BATCH_MS);
}

void monitor_report_with(const Broker__Report *report, int fd)
{
	if (channel_send_fds(&channel, &report->base, &fd, 1) < 0)
		_exit(EXIT_FAILURE);
	flush(CHANNEL_FOREVER);
}

void monitor_leave(void)
{
	flush(CHANNEL_FOREVER);
	_exit(EXIT_SUCCESS);
}

int monitor_take_fd(size_t index)
{
	return channel_take_fd(&channel, index);
}

void monitor_ask(struct question *question, const char *kind, const char *subject,
                 const char *detail)
{
	static uint64_t last_number;
	Broker__Question message = BROKER__QUESTION__INIT;

	monitor_withdraw(question);
	message.number = question->number = ++last_number;
	message.kind = (char *)kind;
	message.subject = message_bytes(subject);
	message.detail = message_bytes(detail ?: "");
	*ARRAY_PUSH(questions, question_count) = question;
	monitor_report(BROKER_REPORT(QUESTION, .question = &message));
}

static void forget(struct question *question)
{
	for (size_t i = 0; i < question_count; i++)
		if (questions[i] == question)
			questions[i] = questions[--question_count];
	question->number = 0;
}

void monitor_withdraw(struct question *question)
{
	uint64_t number = question->number;

	if (!number)
		return;
	forget(question);
	monitor_report(BROKER_REPORT(WITHDRAWN, .withdrawn = number));
}

static void take_answer(const Broker__Answer *answer)
{
	for (size_t i = 0; i < question_count; i++) {
		struct question *question = questions[i];

		if (question->number != answer->number)
			continue;
		if (answer->fate != BROKER__FATE__FATE_PENDING)
			forget(question);
		question->answered(question->context, answer->fate, answer->approval_id);
		return;
	}
}

static void line_ready(_unused_ void *context, uint32_t events)
{
	Broker__Order *order;
	int r;

	if (events & EPOLLOUT)
		flush(0);
	while (!(r = channel_receive(&channel, &broker__order__descriptor, 0, &order))) {
		if (order->type_case == BROKER__ORDER__TYPE_ANSWER) {
			take_answer(order->answer);
			message_free(order);
		} else {
			obeys(order);
		}
	}
	if (r != -EAGAIN)
		_exit(r == -EPIPE ? EXIT_SUCCESS : EXIT_FAILURE);
}

void monitor_open(int fd, void (*obey)(Broker__Order *order))
{
	channel.fd = fd;
	obeys = obey;
	watch = (struct loop_watch){ .ready = line_ready, .fd = fd };
	batch.due = batch_due;
	loop_want(&watch, EPOLLIN);
}
