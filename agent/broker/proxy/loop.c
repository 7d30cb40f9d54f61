/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/broker/proxy/loop.h"

#include <errno.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/macro.h"

#define BATCH_MAX 64
#define WAIT_MAX_MS 60000

LIST_HEAD(timers, loop_timer);

static int epoll_fd = -1;
static struct epoll_event batch[BATCH_MAX];
static int batch_size;
static uint64_t now_ns;
/* Unsorted, since nearly every timer is stopped or put off before it is due. */
static struct timers timers;
static uint64_t earliest_ns = UINT64_MAX; /* none is due before this */

int loop_open(void)
{
	now_ns = clock_ns(CLOCK_MONOTONIC);
	epoll_fd = epoll_create1(EPOLL_CLOEXEC);
	return epoll_fd < 0 ? -errno : 0;
}

uint64_t loop_now_ns(void)
{
	return now_ns;
}

void loop_want(struct loop_watch *watch, uint32_t events)
{
	struct epoll_event event = { .events = events, .data.ptr = watch };
	int change = watch->events ? EPOLL_CTL_MOD : EPOLL_CTL_ADD;

	if (events == watch->events)
		return;
	if (epoll_ctl(epoll_fd, events ? change : EPOLL_CTL_DEL, watch->fd, &event) < 0 && events)
		abort();
	watch->events = events;
	for (int i = 0; !events && i < batch_size; i++)
		if (batch[i].data.ptr == watch)
			batch[i].data.ptr = NULL;
}

static void enlist(struct loop_timer *timer)
{
	LIST_INSERT_HEAD(&timers, timer, link);
	earliest_ns = MIN(earliest_ns, timer->due_ns);
}

void loop_timer_start(struct loop_timer *timer, uint64_t after_ms)
{
	loop_timer_stop(timer);
	timer->due_ns = now_ns + MIN(after_ms, UINT64_MAX / 2 / NS_PER_MS) * NS_PER_MS + 1;
	enlist(timer);
}

void loop_timer_stop(struct loop_timer *timer)
{
	if (timer->due_ns)
		LIST_REMOVE(timer, link);
	timer->due_ns = 0;
}

static void run_timers(void)
{
	static struct timers unseen;
	struct loop_timer *timer;

	/* A callback may stop any timer, and start any. */
	unseen = timers;
	if (unseen.lh_first)
		unseen.lh_first->link.le_prev = &unseen.lh_first;
	LIST_INIT(&timers);
	earliest_ns = UINT64_MAX;
	while ((timer = LIST_FIRST(&unseen))) {
		LIST_REMOVE(timer, link);
		if (timer->due_ns > now_ns) {
			enlist(timer);
		} else {
			timer->due_ns = 0;
			timer->due(timer->context);
		}
	}
}

void loop_turn(void)
{
	uint64_t wait_ms = earliest_ns > now_ns ? (earliest_ns - now_ns) / NS_PER_MS : 0;

	batch_size = epoll_wait(epoll_fd, batch, BATCH_MAX,
	                        (int)MIN(wait_ms + (earliest_ns > now_ns + 1), WAIT_MAX_MS));
	now_ns = clock_ns(CLOCK_MONOTONIC);
	for (int i = 0; i < batch_size; i++) {
		struct loop_watch *watch = batch[i].data.ptr;

		if (watch)
			watch->ready(watch->context, batch[i].events);
	}
	batch_size = 0;
	if (earliest_ns <= now_ns)
		run_timers();
}
