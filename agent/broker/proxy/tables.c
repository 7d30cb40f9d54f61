/* SPDX-License-Identifier: Apache-2.0 */
/* Where the broker's parts plug in. */
#include "agent/broker/git/inspector.h"
#include "agent/broker/mcp/gateway.h"
#include "agent/broker/proxy/entrance.h"
#include "agent/broker/proxy/visitor.h"
#include "agent/broker/ssh/door.h"

/* The first that claims a request has it. */
static const struct inspector *const inspectors[] = {
	&git_push_inspector,
	&git_inspector,
	&tools_inspector,
	NULL,
};

/* Each takes a connection that does not block. */
static entrance_service *const services[] = {
	[BROKER__SERVICE__SERVICE_HTTPS] = visitor_welcome,
	[BROKER__SERVICE__SERVICE_SSH_AGENT] = ssh_door_welcome,
	[BROKER__SERVICE__SERVICE_TOOLS] = tools_accept,
};

const struct inspector *inspector_for(const struct exchange *exchange)
{
	for (const struct inspector *const *one = inspectors; *one; one++)
		if ((*one)->claims(exchange))
			return *one;
	return NULL;
}

entrance_service *entrance_service_for(Broker__Service service)
{
	return (size_t)service < ARRAY_SIZE(services) ? services[service] : NULL;
}
