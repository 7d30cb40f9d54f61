/* SPDX-License-Identifier: Apache-2.0 */
/*
 * The policy's stdio tool servers. Each runs in a sandbox of its own, whose client is this
 * supervisor, so it ends with this one however that ends. The broker has its pipes.
 */
#pragma once

#include "agent/api/channel.h"
#include "policy-compiler/policy.h"
#include "schemas/api.pb-c.h"

#define TOOL_SERVERS_MAX 8
#define TOOL_SERVER_STREAMS 3

struct supervisor;

/* A zeroed struct has none. */
struct tool_servers {
	struct tool_server {
		const struct egress_rule *rule; /* of the first policy */
		struct channel channel;
		/* Copies of the broker's, so that its end does not pass for the run's good end. */
		int streams[TOOL_SERVER_STREAMS];
	} items[TOOL_SERVERS_MAX];
	size_t count;
};

/* Once the broker has its plan, and the workspace is open. */
int tool_servers_start(struct supervisor *supervisor, struct error *err);
/* Fails if the rule asks for a server other than one that runs. */
int tool_servers_check_change(const struct supervisor *supervisor, const struct egress_rule *rule,
                              struct error *err);
/* Once the broker has gone, and it is settled how the run has ended. */
void tool_servers_stop(struct supervisor *supervisor);

/*
 * tool_policy.c: reads the server's policy as the user, and refuses a server that the workload
 * could tamper with. The caller frees `out` with message_free().
 */
int tool_server_read_policy(const struct supervisor *supervisor, const struct egress_rule *rule,
                            Corpoclaw__PolicyInput **out, struct error *err);
