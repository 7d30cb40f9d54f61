/* SPDX-License-Identifier: Apache-2.0 */
/* The broker's one thread. A watch or a timer starts zeroed, and lives in its owner. */
#pragma once

#include <stdint.h>
#include <sys/epoll.h>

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
	uint64_t due_ns; /* the loop's own */
};

void loop_timer_start(struct loop_timer *timer, uint64_t after_ms);
void loop_timer_stop(struct loop_timer *timer);
