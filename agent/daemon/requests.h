/* SPDX-License-Identifier: Apache-2.0 */
/* After a success of any of these the client may be gone. */
#pragma once

#include "agent/daemon/daemon.h"

int requests_serve(struct daemon *daemon, struct client *client, const Corpoclaw__Request *request,
                   struct error *err);

void sandbox_requests_list(struct daemon *daemon, struct client *client);
int sandbox_requests_kill(struct daemon *daemon, struct client *client,
                          const Corpoclaw__KillRequest *request, struct error *err);
int sandbox_requests_apply(struct daemon *daemon, struct client *client,
                           Corpoclaw__ApplyRequest *request, struct error *err);
int sandbox_requests_phase(struct daemon *daemon, struct client *client,
                           Corpoclaw__PhaseRequest *request, struct error *err);
/* Queues the list, and keeps the connection. */
void sandbox_requests_send_running(struct daemon *daemon, struct client *client,
                                   const char *warning);
