/* SPDX-License-Identifier: Apache-2.0 */
/* A sandbox with doors, for frames alone: no socket is behind them. */
#pragma once

#include "tests/unit/filter/wire.h"

#define HTTPS_DOOR "192.88.99.252"
#define SSH_DOOR "192.88.99.253"
#define TOOLS_DOOR "192.88.99.254"
#define BROKER "broker: {requests: [GET /]}"

static inline void box_add_door(struct box *box, enum door_kind kind, uint16_t port)
{
	struct door *doors = box->enforcer->state->doors;
	uint16_t at = 0;

	while (doors[at].socket_port)
		at++;
	doors[at] = (struct door){ address_of_door(kind).words[3], port, 50000 + at };
}
