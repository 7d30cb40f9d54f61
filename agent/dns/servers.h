/* SPDX-License-Identifier: Apache-2.0 */
/* A list of upstream resolvers, as CORPOCLAW_DNS spells it. */
#pragma once

#include <sys/select.h>

#include <ares.h>

#include "base/error.h"

#define SERVERS_MAX 8

/* Links the servers from out[0] on. */
int servers_parse(const char *text, struct ares_addr_port_node out[static SERVERS_MAX],
                  struct error *err);
