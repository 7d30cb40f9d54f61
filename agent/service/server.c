/* SPDX-License-Identifier: Apache-2.0 */
/* The server's supervisor: it holds the names, and judges each client. */
#include <netinet/in.h>
#include <sys/epoll.h>

#include "agent/ingress/relay.h"
#include "agent/service/registry.h"
#include "agent/service/service.h"
#include "base/alloc.h"
#include "base/clock.h"
#include "policy-compiler/services.h"
#include "schemas/service.pb-c.h"

#define CALLS_AT_ONCE 32
#define CONNECTIONS_PER_SANDBOX 64
#define TENANT_SHARE 3 /* a tenant holds at most this many for each one that is still free */

/* A name's listening socket, or a line that came from one. */
struct served {
	struct served *next;
	struct channel channel;
	const char *name;             /* only in a listener */
	Corpoclaw__ServiceCall *call; /* once the relay has its connection */
};

struct service_server {
	int registry;
	int poll_fd;
	struct served *all;
};

static int watch(const struct service_server *server, int operation, struct served *served)
{
	/* What comes on the line later is for the relay. A hang-up needs no asking for. */
	struct epoll_event event = { .events = served->call ? 0 : EPOLLIN, .data.ptr = served };

	return epoll_ctl(server->poll_fd, operation, served->channel.fd, &event) < 0 ? -errno : 0;
}

static struct served *add(struct service_server *server, int fd, const char *name)
{
	struct served *served = xcalloc(1, sizeof(*served));

	*served = (struct served){ .next = server->all, .channel.fd = fd, .name = name };
	return server->all = served;
}

static void drop(struct service_server *server, struct served *served)
{
	struct served **link = &server->all;

	while (*link != served)
		link = &(*link)->next;
	*link = served->next;
	/* The relay has a copy, so closing would not take it out of the set. */
	epoll_ctl(server->poll_fd, EPOLL_CTL_DEL, served->channel.fd, NULL);
	channel_close(&served->channel);
	message_free(served->call);
	free(served);
}

static int claim(struct supervisor *supervisor, const struct service_entry *entry,
                 struct error *err)
{
	struct service_server *server = supervisor->service_server;
	const char *tenant = supervisor->info.tenant;
	int r = service_registry_claim(server->registry, tenant, entry->name);

	if (r >= 0)
		r = watch(server, EPOLL_CTL_ADD, add(server, r, entry->name));
	if (r == -EADDRINUSE)
		return error_set(
			err, r,
			"%s:%u: another sandbox of the tenant %s serves '%s'; end that one, "
			"or choose another name",
			entry->place.file, entry->place.line, tenant, entry->name);
	return r < 0 ? error_errno(err, r, "cannot serve '%s'", entry->name) : 0;
}

static void tell_user(struct supervisor *supervisor, const struct service_entry *entry)
{
	_cleanup_buffer_ struct buffer clients = {};

	service_entry_describe_clients(entry, &clients);
	supervisor_notice(supervisor,
	                  "port %u is served as %s" SERVICE_DOMAIN ", a way out to %s%s",
	                  entry->port, entry->name, clients.data,
	                  supervisor_sees_calls(supervisor)
	                          ? ""
	                          : "; on this runtime the server must listen on 0.0.0.0");
}

int service_server_open(struct supervisor *supervisor, struct error *err)
{
	const struct policy_services *services = &supervisor->policy->services;
	struct service_server *server;
	int r = 0;

	if (!services->count)
		return 0;
	supervisor->service_server = server = xcalloc(1, sizeof(*server));
	server->registry = service_registry_open(supervisor->slot.dir);
	server->poll_fd = epoll_create1(EPOLL_CLOEXEC);
	if (server->registry < 0 || server->poll_fd < 0)
		return error_errno(err, server->registry < 0 ? server->registry : errno,
		                   "cannot open the list of services");
	for (size_t i = 0; !r && i < services->count; i++)
		if (!i || strcmp(services->entries[i - 1].name, services->entries[i].name) != 0)
			r = claim(supervisor, &services->entries[i], err);
	for (size_t i = 0; !r && i < services->count; i++)
		tell_user(supervisor, &services->entries[i]);
	return r;
}

int service_server_fd(const struct supervisor *supervisor)
{
	return supervisor->service_server ? supervisor->service_server->poll_fd : -1;
}

/* Nobody takes more than it leaves, so there is room for a newcomer until many are at their share.
 */
static bool has_room(const struct service_server *server, const Corpoclaw__ServiceCall *call)
{
	int left = RELAY_CONNECTIONS_MAX, of_sandbox = 0, of_tenant = 0;

	for (const struct served *line = server->all; line; line = line->next) {
		if (!line->call)
			continue;
		left--;
		of_sandbox += !strcmp(line->call->sandbox, call->sandbox);
		of_tenant += !strcmp(line->call->tenant, call->tenant);
	}
	return of_sandbox < MIN(left, CONNECTIONS_PER_SANDBOX) && of_tenant < TENANT_SHARE * left;
}

static enum reason judge(const struct supervisor *supervisor, const Corpoclaw__ServiceCall *call,
                         __u32 *rule)
{
	const struct policy_services *services = &supervisor->policy->services;
	const char *const traits[CLIENT_TRAITS] = {
		[CLIENT_TENANT] = call->tenant,
		[CLIENT_USER] = call->user,
		[CLIENT_TASK] = call->task,
		[CLIENT_POLICY] = call->policy_name,
		[CLIENT_DIGEST] = call->policy_digest,
	};
	const struct service_entry *entry = policy_admit_client(
		supervisor->policy, supervisor->info.tenant, call->service, call->port, traits);

	if (!entry) {
		while (*rule < services->count &&
		       strcmp(services->entries[*rule].name, call->service) != 0)
			++*rule;
		return REASON_UNLISTED_CLIENT;
	}
	*rule = entry - services->entries;
	if (enforcer_is_narrowed(supervisor->slot.enforcer))
		return REASON_SERVICE_CLOSED;
	return has_room(supervisor->service_server, call) ? REASON_SERVICE : REASON_SERVICE_BUSY;
}

/* False if the client's supervisor has gone, and so could not log it. */
static bool answer(const struct supervisor *supervisor, struct served *line, enum reason reason)
{
	Corpoclaw__ServiceAnswer message = CORPOCLAW__SERVICE_ANSWER__INIT;

	message.sandbox = supervisor->info.sandbox;
	message.tenant = supervisor->info.tenant;
	if (reason != REASON_SERVICE)
		message.refusal = (char *)reason_word(reason);
	return channel_send(&line->channel, &message.base) >= 0 &&
	       channel_flush(&line->channel, 0) >= 0;
}

/* True if the relay has the connection. */
static bool take_call(struct supervisor *supervisor, struct served *line,
                      const Corpoclaw__ServiceCall *call)
{
	_cleanup_close_ int client = channel_take_fd(&line->channel, 0), inside = -1;
	struct flow flow = ingress_flow(supervisor->slot.enforcer, call->port);
	bool admitted;

	flow.via = VIA_SERVICE;
	flow.far = service_peer(call->sandbox, call->tenant, call->source_port);
	flow.reason = judge(supervisor, call, &flow.rule);
	if (flow.reason == REASON_SERVICE) {
		inside = ingress_enter_flow(&supervisor->ingress, &flow);
		flow.reason = inside < 0 ? REASON_SERVICE_BUSY : REASON_SERVICE;
	}
	admitted = flow.reason == REASON_SERVICE;
	flow.action = admitted ? ACTION_ALLOW : ACTION_DENY;
	flow_report(&flow, admitted ? EVENT_FLOW_OPENED : EVENT_FLOW_REFUSED, flow.opened_ns,
	            supervisor_record, supervisor);
	return answer(supervisor, line, flow.reason) && admitted &&
	       ingress_join(&supervisor->ingress, &flow, client, inside, line->channel.fd) == 0;
}

static void hear_line(struct supervisor *supervisor, struct served *line)
{
	struct service_server *server = supervisor->service_server;
	_cleanup_message_ Corpoclaw__ServiceCall *call = NULL;
	int r = line->call ? -EPIPE
	                   : channel_receive(&line->channel, &corpoclaw__service_call__descriptor,
	                                     0, (void *)&call);

	if (r == -EAGAIN)
		return;
	if (r < 0 || call->version != SERVICE_PROTOCOL || !take_call(supervisor, line, call))
		return drop(server, line);
	line->call = TAKE_PTR(call);
	watch(server, EPOLL_CTL_MOD, line);
}

static void take_line(struct service_server *server, const struct served *listener)
{
	int fd = accept4(listener->channel.fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);

	if (fd >= 0 && watch(server, EPOLL_CTL_ADD, add(server, fd, NULL)) < 0)
		drop(server, server->all);
}

void service_server_serve(struct supervisor *supervisor)
{
	struct service_server *server = supervisor->service_server;
	struct epoll_event event;

	for (int i = 0; i < CALLS_AT_ONCE && epoll_wait(server->poll_fd, &event, 1, 0) == 1; i++) {
		struct served *served = event.data.ptr;

		if (served->name)
			take_line(server, served);
		else
			hear_line(supervisor, served);
	}
}

void service_server_hang_up(struct supervisor *supervisor)
{
	const struct service_server *server = supervisor->service_server;

	for (const struct served *line = server ? server->all : NULL; line; line = line->next)
		if (line->call)
			shutdown(line->channel.fd, SHUT_RDWR);
}

void service_server_close(struct supervisor *supervisor)
{
	_cleanup_free_ struct service_server *server = TAKE_PTR(supervisor->service_server);

	if (!server)
		return;
	while (server->all) {
		if (server->all->name)
			service_registry_release(server->registry, supervisor->info.tenant,
			                         server->all->name);
		drop(server, server->all);
	}
	closep(&server->poll_fd);
	closep(&server->registry);
}
