/* SPDX-License-Identifier: Apache-2.0 */
/* One request to the agent of cli_state_dir(), and its reply. */
#pragma once

#include "agent/api/client.h"

/* Written as AGENT_REQUEST(KILL, .kill = &kill). It lasts as long as the caller's block. */
#define AGENT_REQUEST(type, ...)                                                                  \
	(&(Corpoclaw__Request){ .base = PROTOBUF_C_MESSAGE_INIT(&corpoclaw__request__descriptor), \
	                        .type_case = CORPOCLAW__REQUEST__TYPE_##type,                     \
	                        __VA_ARGS__ })

/* As client_call(). `reply` may be NULL; one that it holds already is freed. */
int cli_ask(enum client_start start, Corpoclaw__Request *request, Corpoclaw__Reply **reply,
            struct error *err);
/* For what users do to their own files, so it only warns if the agent cannot be reached. */
void cli_log_own_action(Corpoclaw__WorkspaceRequest *action);
