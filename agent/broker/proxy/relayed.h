/* SPDX-License-Identifier: Apache-2.0 */
/* A broker in an enclave has no network. Its connections are socket pairs, which others carry on.
 */
#pragma once

#include "schemas/broker.pb-c.h"

/* Returns a socket that does not block. If the upstream cannot be reached, it just ends. */
int relayed_dial(const char *name, uint16_t port);
void relayed_note_failure(const Broker__Dial *dial);
/* What the host has said of a dial to that name since the last began, or NULL. */
const char *relayed_failure(const char *name);
/* Takes the connection. */
void relayed_welcome(const Broker__Door *door, int fd);
_Noreturn void relayed_leave(void);
