/* SPDX-License-Identifier: Apache-2.0 */
/* `attach`, `wait` and `exec`: the agent's part is to say who may, and to find the sandbox. */
#pragma once

#include "agent/daemon/daemon.h"

/* After a success the client may be gone. */
int visits_serve(struct daemon *daemon, struct client *client, const Corpoclaw__Request *request,
                 struct error *err);
/* For a detached sandbox whose supervisor has died. */
void visits_note_orphan(const struct daemon *daemon, const struct ward *ward);
