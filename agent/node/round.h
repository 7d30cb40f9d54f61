/* SPDX-License-Identifier: Apache-2.0 */
/* One pass over all that the keeper sees to. Each step does nothing if there is nothing to do. */
#pragma once

#include "agent/daemon/config.h"
#include "agent/node/keeper.h"
#include "agent/node/tenure.h"

struct keeper {
	const struct keeper_options *options;
	int source;
	struct tenure tenure;
	struct config config;
	json_t *problems;  /* of this round, as strings */
	uint64_t alive_ns; /* the start of the last round in which the agent was not stuck */
	char *reported;    /* the node's annotation, as last written */
	uint64_t next_restart_ns;
	bool must_reload;
	bool removed;
};

void round_run(struct keeper *keeper);
void keeper_free(struct keeper *keeper);
