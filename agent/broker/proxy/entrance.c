/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/broker/proxy/entrance.h"

#include <sys/socket.h>

#include "agent/broker/proxy/loop.h"
#include "base/alloc.h"
#include "base/fd.h"

#define PAUSE_MS 100

struct entrance {
	struct loop_watch watch;
	struct loop_timer pause;
	entrance_service *service;
	uint16_t port;
};

static void resume(void *context)
{
	loop_want(&((struct entrance *)context)->watch, EPOLLIN);
}

static void knock(void *context, _unused_ uint32_t events)
{
	struct entrance *entrance = context;
	int fd = accept4(entrance->watch.fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);

	if (fd >= 0) {
		entrance->service(fd, entrance->port);
	} else if (errno != EAGAIN && errno != ECONNABORTED) {
		loop_want(&entrance->watch, 0);
		loop_timer_start(&entrance->pause, PAUSE_MS);
	}
}

void entrance_open(entrance_service *service, uint16_t port, int fd)
{
	struct entrance *entrance;

	if (!service || fd_set_nonblocking(fd) < 0) {
		closep(&fd);
		return;
	}
	entrance = xcalloc(1, sizeof(*entrance));
	*entrance = (struct entrance){ .watch = { .ready = knock, .context = entrance, .fd = fd },
		                       .pause = { .due = resume, .context = entrance },
		                       .service = service,
		                       .port = port };
	resume(entrance);
}
