/* SPDX-License-Identifier: Apache-2.0 */
/* The client's supervisor: it takes each connection at a door, and says whose it is. */
#include <bpf/bpf.h>
#include <sys/epoll.h>

#include "agent/broker/doors.h"
#include "agent/ingress/relay.h"
#include "agent/net/socket_address.h"
#include "agent/service/registry.h"
#include "agent/service/service.h"
#include "base/alloc.h"
#include "base/clock.h"
#include "policy-compiler/services.h"
#include "schemas/service.pb-c.h"

#define CALLS_AT_ONCE 32
#define LINES_MAX 256

/* A door, or the line of a connection that came through one. */
struct calling {
	struct calling *next;
	struct channel channel; /* a door's socket is borrowed */
	char *name;             /* only in a door */
	struct flow_key key;
	uint32_t rule;
	bool answered;
};

struct service_client {
	int registry;
	int poll_fd;
	struct doors sockets;
	struct calling *doors, *lines;
	size_t line_count;
};

static int watch(const struct service_client *client, struct calling *calling)
{
	struct epoll_event event = { .events = EPOLLIN, .data.ptr = calling };

	return epoll_ctl(client->poll_fd, EPOLL_CTL_ADD, calling->channel.fd, &event) < 0 ? -errno
	                                                                                  : 0;
}

static int open_door(struct service_client *client, const char *name, uint16_t port)
{
	const struct address address = service_name_address(name);
	struct calling *door;
	int fd;

	for (door = client->doors; door; door = door->next)
		if (address_equal(&door->key.remote, &address) && strcmp(door->name, name) != 0)
			return -ENOTUNIQ;
	fd = doors_add(&client->sockets, &address, port);
	if (fd < 0)
		return fd == -EEXIST ? 0 : fd;
	door = xcalloc(1, sizeof(*door));
	*door = (struct calling){
		.next = client->doors,
		.channel.fd = fd,
		.name = xstrdup(name),
		.key = { .remote = address, .remote_port = port, .protocol = IPPROTO_TCP },
	};
	return watch(client, client->doors = door);
}

static int open_for_rule(struct supervisor *supervisor, const struct egress_rule *rule)
{
	struct service_client *client = supervisor->service_client;
	int r = 0;

	if (!client) {
		supervisor->service_client = client = xcalloc(1, sizeof(*client));
		client->sockets.enforcer = supervisor->slot.enforcer;
		client->registry = client->poll_fd = -1;
	}
	if (client->registry < 0 &&
	    (client->registry = service_registry_open(supervisor->slot.dir)) < 0)
		return client->registry;
	if (client->poll_fd < 0 && (client->poll_fd = epoll_create1(EPOLL_CLOEXEC)) < 0)
		return -errno;
	for (size_t i = 0; i < rule->port_count; i++)
		for (uint32_t port = rule->ports[i].first; !r && port <= rule->ports[i].last;
		     port++)
			r = open_door(client, rule->name, port);
	return r;
}

int service_client_prepare(struct supervisor *supervisor, const struct policy *policy,
                           struct error *err)
{
	if (supervisor->pod)
		return policy_refuse_services(policy, "a pod", err);
	for (size_t i = 0; i < policy->egress_count; i++) {
		const struct egress_rule *rule = &policy->egress[i];
		const struct policy_place *at = &rule->place;
		int r = policy_name_is_sandbox(rule->name) ? open_for_rule(supervisor, rule) : 0;

		if (r == -E2BIG)
			return error_set(
				err, r,
				"%s:%u:%u: a sandbox has %d ports to services and the broker, "
				"over all its policies; list fewer",
				at->file, at->line, at->column, DOORS_MAX);
		if (r == -ENOTUNIQ)
			return error_set(err, r,
			                 "%s:%u:%u: %s would get the address of another service of "
			                 "this sandbox's; rename one of the two",
			                 at->file, at->line, at->column, rule->name);
		if (r < 0)
			return error_errno(err, r, "cannot open the way to %s", rule->name);
	}
	return 0;
}

int service_client_fd(const struct supervisor *supervisor)
{
	return supervisor->service_client ? supervisor->service_client->poll_fd : -1;
}

static void record(struct supervisor *supervisor, const struct calling *line, enum reason reason,
                   const Corpoclaw__ServiceAnswer *answer)
{
	bool admitted = reason == REASON_RULE;
	struct flow flow = { .key = line->key,
		             .phase = FLOW_OPEN,
		             .rule = line->rule,
		             .action = admitted ? ACTION_ALLOW : ACTION_DENY,
		             .reason = reason,
		             .via = VIA_TO_SERVICE,
		             .opened_ns = clock_ns(CLOCK_MONOTONIC) };

	if (answer)
		flow.far = service_peer(answer->sandbox, answer->tenant, 0);
	flow_report(&flow, admitted ? EVENT_FLOW_OPENED : EVENT_FLOW_REFUSED, flow.opened_ns,
	            supervisor_record, supervisor);
}

static enum reason reason_of(const Corpoclaw__ServiceAnswer *answer)
{
	for (enum reason reason = 1; *answer->refusal && reason < REASON_COUNT; reason++)
		if (!strcmp(answer->refusal, reason_word(reason)))
			return reason;
	return *answer->refusal ? REASON_UNLISTED_CLIENT : REASON_RULE;
}

/* False once the line has nothing more to say. */
static bool hear_answer(struct supervisor *supervisor, struct calling *line)
{
	_cleanup_message_ Corpoclaw__ServiceAnswer *answer = NULL;
	int r;

	/* A relay can write to the line, so it is never read again. */
	if (line->answered)
		return false;
	r = channel_receive(&line->channel, &corpoclaw__service_answer__descriptor, 0,
	                    (void *)&answer);
	if (r == -EAGAIN)
		return true;
	line->answered = true;
	record(supervisor, line, r < 0 ? REASON_NO_SERVICE : reason_of(answer), answer);
	return r >= 0 && !*answer->refusal;
}

static void hang_up(struct supervisor *supervisor, struct calling *line)
{
	struct service_client *client = supervisor->service_client;
	struct calling **link = &client->lines;

	while (*link != line)
		link = &(*link)->next;
	*link = line->next;
	client->line_count--;
	/* From here the server cannot answer, so what it has admitted is in this log too. */
	shutdown(line->channel.fd, SHUT_RDWR);
	hear_answer(supervisor, line);
	epoll_ctl(client->poll_fd, EPOLL_CTL_DEL, line->channel.fd, NULL);
	channel_close(&line->channel);
	free(line);
}

/* Takes the socket. */
static int call(struct supervisor *supervisor, const char *name, struct calling *line, int fd)
{
	const struct service_name service = service_name_split(name);
	Corpoclaw__ServiceCall message = CORPOCLAW__SERVICE_CALL__INIT;
	const struct service_client *client = supervisor->service_client;
	const struct policy *policy = policy_whole(supervisor->policy);
	const Corpoclaw__SandboxInfo *info = &supervisor->info;
	_cleanup_close_ int connection = fd;

	if (client->line_count == LINES_MAX)
		return -EAGAIN;
	line->channel.fd = service_registry_call(
		client->registry, *service.tenant ? service.tenant : info->tenant, service.label);
	if (line->channel.fd < 0)
		return line->channel.fd;
	message.version = SERVICE_PROTOCOL;
	message.service = (char *)service.label;
	message.port = line->key.remote_port;
	message.source_port = line->key.local_port;
	message.sandbox = info->sandbox;
	message.tenant = info->tenant;
	message.user = info->user;
	message.task = info->task;
	message.policy_name = (char *)policy->name;
	message.policy_digest = (char *)policy->digest_text;
	if (channel_send_fds(&line->channel, &message.base, &(int){ TAKE_FD(connection) }, 1) < 0 ||
	    channel_flush(&line->channel, 0) < 0)
		return -ENOENT;
	return watch(client, line);
}

static void take_connection(struct supervisor *supervisor, const struct calling *door)
{
	struct service_client *client = supervisor->service_client;
	union socket_address peer = {};
	_cleanup_close_ int fd = accept4(door->channel.fd, &peer.any, &(socklen_t){ sizeof(peer) },
	                                 SOCK_NONBLOCK | SOCK_CLOEXEC);
	_cleanup_free_ struct calling *line = xcalloc(1, sizeof(*line));
	struct flow flow;
	int r;

	if (fd < 0)
		return;
	relay_reset_on_close(fd, true);
	*line = (struct calling){ .next = client->lines,
		                  .channel = CHANNEL_INIT,
		                  .key = door->key };
	line->key.local_port = ntohs(peer.ipv4.sin_port);
	/* It may have been cut while it waited. */
	if (bpf_map_lookup_elem(supervisor->slot.enforcer->own[OWN_FLOWS], &line->key, &flow) < 0 ||
	    flow.phase == FLOW_CUT)
		return;
	line->rule = flow.rule;
	r = call(supervisor, door->name, line, TAKE_FD(fd));
	if (r < 0) {
		record(supervisor, line, r == -ENOENT ? REASON_NO_SERVICE : REASON_SERVICE_BUSY,
		       NULL);
		return channel_close(&line->channel);
	}
	client->lines = TAKE_PTR(line);
	client->line_count++;
}

static bool serve_one(struct supervisor *supervisor, int timeout_ms)
{
	struct epoll_event event;
	struct calling *calling;

	if (epoll_wait(supervisor->service_client->poll_fd, &event, 1, timeout_ms) != 1)
		return false;
	calling = event.data.ptr;
	if (calling->name)
		take_connection(supervisor, calling);
	else if (!hear_answer(supervisor, calling))
		hang_up(supervisor, calling);
	return true;
}

void service_client_serve(struct supervisor *supervisor)
{
	for (int i = 0; i < CALLS_AT_ONCE && serve_one(supervisor, 0); i++)
		;
}

bool service_client_hear(struct supervisor *supervisor, const struct kernel_report *report)
{
	const struct kernel_event *event = &report->event;
	struct calling *line;

	if (!supervisor->service_client || !report_is_flow(report) || event->flow.via ||
	    !address_is_service(&event->flow.key.remote))
		return false;
	line = event->type == EVENT_FLOW_CLOSED ? supervisor->service_client->lines : NULL;
	while (line && memcmp(&line->key, &event->flow.key, sizeof(line->key)) != 0)
		line = line->next;
	if (line && event->action != ACTION_ALLOW)
		hang_up(supervisor, line);
	else if (line && !line->answered)
		hear_answer(supervisor, line); /* so that its start is logged before its end */
	return event->type == EVENT_FLOW_OPENED;
}

static bool awaits_answer(const struct service_client *client)
{
	for (const struct calling *line = client->lines; line; line = line->next)
		if (!line->answered)
			return true;
	return false;
}

void service_client_close(struct supervisor *supervisor, int patience_ms)
{
	struct service_client *client = supervisor->service_client;
	uint64_t deadline = clock_ns(CLOCK_MONOTONIC) + patience_ms * NS_PER_MS, now;

	if (!client)
		return;
	while ((now = clock_ns(CLOCK_MONOTONIC)) < deadline &&
	       serve_one(supervisor,
	                 awaits_answer(client) ? (int)((deadline - now) / NS_PER_MS) : 0))
		;
	while (client->lines) {
		if (patience_ms && client->lines->answered)
			relay_say_farewell(client->lines->channel.fd);
		hang_up(supervisor, client->lines);
	}
	for (struct calling *door; (door = client->doors); free(door)) {
		client->doors = door->next;
		free(door->name);
	}
	doors_close(&client->sockets);
	closep(&client->poll_fd);
	closep(&client->registry);
	free(TAKE_PTR(supervisor->service_client));
}
