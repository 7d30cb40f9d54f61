/* SPDX-License-Identifier: Apache-2.0 */
/* Starting a sandbox's broker, or the courier that stands in for one in an enclave. */
#pragma once

#include "agent/api/channel.h"
#include "base/error.h"

#define BROKER_PROGRAM "corpoclaw-broker"
#define COURIER_PROGRAM "corpoclaw-courier" /* its argument is the enclave's address */
#define BROKER_RELAYED "relayed"            /* the broker's, where it has no network */

/* Returns its pidfd. `argument` may be NULL. */
int broker_spawn(const char *lib_dir, const char *program, const char *argument,
                 struct channel *channel, struct error *err);
