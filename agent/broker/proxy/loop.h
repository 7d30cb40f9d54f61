/* SPDX-License-Identifier: Apache-2.0 */
/* The broker's one thread. A watch or a timer starts zeroed, and lives in its owner. */
#pragma once

#include <stdint.h>
#include <sys/epoll.h>
#include <sys/queue.h>

struct loop_watch {
	void (*ready)(void *context, uint32_t events);
	void *context;
	int fd;
	uint32_t events; /* the loop's own */
};

/* Level-triggered. 0 stops the watch; after that it is never called, and may be freed. */
void loop_want(struct loop_watch *watch, uint32_t events);

struct loop_timer {
	void (*due)(void *context);
	void *context;
	uint64_t due_ns; /* the loop's own; 0 while it is stopped */
	LIST_ENTRY(loop_timer) link;
};

void loop_timer_start(struct loop_timer *timer, uint64_t after_ms);
void loop_timer_stop(struct loop_timer *timer);

int loop_open(void);
/* Waits for something to happen, and serves it. */
void loop_turn(void);
/* The monotonic clock, as of this turn's start. */
uint64_t loop_now_ns(void);
