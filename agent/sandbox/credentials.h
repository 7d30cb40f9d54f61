/* SPDX-License-Identifier: Apache-2.0 */
/* What a supervisor's tokens and its SVID have in common: their events, and questions about them.
 */
#pragma once

#include "schemas/supervisor.pb-c.h"

struct supervisor;

/* `expires` is in seconds since the epoch, or 0. `actor` may be NULL. */
void credentials_log(struct supervisor *supervisor, const char *kind, const char *action,
                     const char *subject, const char *detail, uint64_t expires, const char *actor);
/* Answers the client that came with the order. */
void credentials_answer(struct supervisor *supervisor, const Corpoclaw__CredentialOrder *order);
