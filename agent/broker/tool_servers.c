/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/broker/tool_servers.h"

#include <sys/socket.h>

#include "agent/api/client.h"
#include "agent/broker/broker.h"
#include "agent/broker/envelope.h"
#include "agent/sandbox/supervisor.h"
#include "base/alloc.h"
#include "base/clock.h"
#include "base/fd.h"
#include "policy-compiler/terms.h"

/* MCP ends a server by closing its input. One that leaves in time has its changes written back. */
#define LEAVING_MS 10000
#define ENDING_MS 10000

static const Terms__ToolProgram *program_of(const struct egress_rule *rule)
{
	return rule->broker && rule->broker->mcp ? rule->broker->mcp->program : NULL;
}

static const struct tool_server *find_server(const struct tool_servers *servers, const char *name)
{
	for (size_t i = 0; i < servers->count; i++)
		if (!strcmp(servers->items[i].rule->name, name))
			return &servers->items[i];
	return NULL;
}

int tool_servers_check_change(const struct supervisor *supervisor, const struct egress_rule *rule,
                              struct error *err)
{
	const struct tool_server *server = find_server(&supervisor->tool_servers, rule->name);

	if (!program_of(rule) ||
	    (server && !terms_compare(program_of(server->rule), program_of(rule))))
		return 0;
	return error_set(err, EOPNOTSUPP,
	                 "%s has one 'stdio' server, that with which the sandbox starts",
	                 rule->name);
}

static void hear_notice(struct supervisor *supervisor, const struct tool_server *server,
                        const char *text)
{
	_cleanup_free_ char *notice = xasprintf("the tool server %s: %s", server->rule->name, text);

	if (*text)
		supervisor_tell(supervisor, notice, false);
}

/* -EAGAIN if it has neither started nor ended in that time. */
static int await_news(struct supervisor *supervisor, struct tool_server *server, int timeout_ms,
                      Corpoclaw__Reply **reply)
{
	for (;;) {
		int r = *reply ? 0
		               : channel_receive(&server->channel, &corpoclaw__reply__descriptor,
		                                 timeout_ms, (void *)reply);

		if (r < 0 || (*reply)->type_case != CORPOCLAW__REPLY__TYPE_NOTICE)
			return r;
		hear_notice(supervisor, server, (*reply)->notice->text);
		message_free(TAKE_PTR(*reply));
	}
}

static int hand_over(struct supervisor *supervisor, struct tool_server *server, struct error *err)
{
	int streams[TOOL_SERVER_STREAMS], r;

	for (size_t i = 0; i < TOOL_SERVER_STREAMS; i++) {
		server->streams[i] = channel_take_fd(&server->channel, i);
		fd_set_nonblocking(server->streams[i]);
		streams[i] = fcntl(server->streams[i], F_DUPFD_CLOEXEC, 0);
	}
	r = channel_send_fds(
		    &supervisor->broker->channel,
		    &BROKER_ORDER(TOOL_PIPES, .tool_pipes = (char *)server->rule->name)->base,
		    streams, TOOL_SERVER_STREAMS)
	            ?: channel_flush(&supervisor->broker->channel, ENDING_MS);
	return r < 0 ? error_errno(err, r, "the broker does not take its pipes") : 0;
}

static int ask_agent(struct supervisor *supervisor, struct tool_server *server,
                     Corpoclaw__Reply **reply, struct error *err)
{
	const Terms__ToolProgram *program = program_of(server->rule);
	_cleanup_free_ ProtobufCBinaryData *argv = xcalloc(program->n_command, sizeof(*argv));
	_cleanup_message_ Corpoclaw__PolicyInput *policy = NULL;
	Corpoclaw__RunRequest run = CORPOCLAW__RUN_REQUEST__INIT;
	Corpoclaw__Request request = CORPOCLAW__REQUEST__INIT;
	int r = tool_server_read_policy(supervisor, server->rule, &policy, err);

	for (size_t i = 0; i < program->n_command; i++)
		argv[i] = message_bytes(program->command[i]);
	run.policy = policy;
	run.argv = argv;
	run.n_argv = program->n_command;
	run.workspace = program->directory;
	run.runtime = supervisor->request->runtime;
	run.accel = supervisor->request->accel;
	run.dns = supervisor->request->dns;
	run.home = supervisor->request->home;
	run.task = supervisor->info.task;
	run.tenant = supervisor->info.tenant;
	run.user = supervisor->info.user;
	run.account = supervisor->account->name;
	run.serves = supervisor->info.sandbox;
	request.type_case = CORPOCLAW__REQUEST__TYPE_RUN;
	request.run = &run;
	return r
	               ?: client_call(supervisor->slot.plan->state_dir, CLIENT_NEVER_START,
	                              &request, &server->channel, reply, err);
}

static int start_server(struct supervisor *supervisor, const struct egress_rule *rule,
                        struct error *err)
{
	struct tool_servers *servers = &supervisor->tool_servers;
	_cleanup_message_ Corpoclaw__Reply *reply = NULL;
	_cleanup_free_ char *note = NULL;
	struct tool_server *server;
	int r;

	if (*supervisor->request->serves)
		return error_set(err, EPERM, "a tool server cannot start another");
	if (servers->count == TOOL_SERVERS_MAX)
		return error_set(err, E2BIG, "a sandbox has at most %d", TOOL_SERVERS_MAX);
	server = &servers->items[servers->count++];
	*server = (struct tool_server){ rule, CHANNEL_INIT, { -1, -1, -1 } };
	r = ask_agent(supervisor, server, &reply, err);
	if (r < 0)
		return r;
	r = await_news(supervisor, server, CHANNEL_FOREVER, &reply);
	if (r < 0)
		return error_errno(err, r, "its supervisor has died");
	if (reply->type_case == CORPOCLAW__REPLY__TYPE_FAILURE)
		return error_set(err, EREMOTE, "%s", reply->failure->message);
	if (reply->type_case != CORPOCLAW__REPLY__TYPE_STARTED)
		return error_set(err, EREMOTE, "it has ended before it began");
	note = xasprintf("%s runs in the sandbox %s", rule->name, reply->started->sandbox);
	supervisor_note(supervisor, "tool_server", note, "");
	return hand_over(supervisor, server, err);
}

int tool_servers_start(struct supervisor *supervisor, struct error *err)
{
	const struct policy *whole = policy_whole(supervisor->policy);

	for (size_t i = 0; supervisor->broker && i < whole->egress_count; i++) {
		const struct egress_rule *rule = &whole->egress[i];
		int r = 0;

		if (program_of(rule))
			r = find_server(&supervisor->tool_servers, rule->name)
			            ? tool_servers_check_change(supervisor, rule, err)
			            : start_server(supervisor, rule, err);
		if (r < 0)
			return error_wrap(err, r, "%s:%u:%u: the tool server %s", rule->place.file,
			                  rule->place.line, rule->place.column, rule->name);
	}
	return 0;
}

static void stop_server(struct supervisor *supervisor, struct tool_server *server,
                        uint64_t until_ns)
{
	_cleanup_message_ Corpoclaw__Reply *reply = NULL;
	uint64_t now_ns = clock_ns(CLOCK_MONOTONIC);
	int r = await_news(supervisor, server, (int)((MAX(until_ns, now_ns) - now_ns) / NS_PER_MS),
	                   &reply);

	if (r == -EAGAIN && shutdown(server->channel.fd, SHUT_WR) == 0)
		r = await_news(supervisor, server, ENDING_MS, &reply);
	if (!r && reply->type_case == CORPOCLAW__REPLY__TYPE_ENDED)
		hear_notice(supervisor, server, reply->ended->report);
	if (!r && reply->type_case == CORPOCLAW__REPLY__TYPE_FAILURE)
		hear_notice(supervisor, server, reply->failure->message);
}

static void close_streams(struct tool_server *server)
{
	for (size_t i = 0; i < TOOL_SERVER_STREAMS; i++)
		closep(&server->streams[i]);
}

void tool_servers_stop(struct supervisor *supervisor)
{
	struct tool_servers *servers = &supervisor->tool_servers;
	uint64_t until_ns = clock_ns(CLOCK_MONOTONIC) + LEAVING_MS * NS_PER_MS;

	for (size_t i = 0; i < servers->count; i++) {
		if (supervisor->ending == ENDING_EXIT)
			close_streams(&servers->items[i]);
		else
			shutdown(servers->items[i].channel.fd, SHUT_WR);
	}
	for (size_t i = 0; i < servers->count; i++) {
		if (servers->items[i].channel.fd >= 0)
			stop_server(supervisor, &servers->items[i], until_ns);
		channel_close(&servers->items[i].channel);
		close_streams(&servers->items[i]);
	}
	servers->count = 0;
}
