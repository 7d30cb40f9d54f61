/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/broker/proxy/relayed.h"

#include <ctype.h>
#include <string.h>
#include <sys/socket.h>

#include "agent/broker/envelope.h"
#include "agent/broker/proxy/entrance.h"
#include "agent/broker/proxy/monitor.h"
#include "base/cleanup.h"
#include "base/spawn.h"

static char failed_name[256], failure[128];

int relayed_dial(const char *name, uint16_t port)
{
	Broker__Dial dial = BROKER__DIAL__INIT;
	int ours, theirs, r = spawn_socket_pair(SOCK_STREAM | SOCK_NONBLOCK, &ours, &theirs);

	if (r < 0)
		return r;
	*failed_name = '\0';
	dial.name = (char *)name;
	dial.port = port;
	monitor_report_with(BROKER_REPORT(DIAL, .dial = &dial), theirs);
	return ours;
}

void relayed_note_failure(const Broker__Dial *dial)
{
	snprintf(failed_name, sizeof(failed_name), "%s", dial->name);
	snprintf(failure, sizeof(failure), "%s", dial->failure);
	for (char *at = failure; *at; at++)
		if (!isprint((unsigned char)*at))
			*at = '?';
}

const char *relayed_failure(const char *name)
{
	return strcmp(name, failed_name) ? NULL : failure;
}

void relayed_welcome(const Broker__Door *door, int fd)
{
	entrance_service *service = entrance_service_for(door->service);

	if (service && fd >= 0)
		service(fd, door->port);
	else
		closep(&fd);
}

/* Its exit status does not reach the supervisor. */
void relayed_leave(void)
{
	monitor_report(BROKER_REPORT(LEFT, .left = true));
	monitor_leave();
}
