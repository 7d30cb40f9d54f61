/* SPDX-License-Identifier: Apache-2.0 */
/* Putting a sandbox's question to the person whose terminal the workload is using. */
#pragma once

#include "agent/api/channel.h"
#include "schemas/api.pb-c.h"

/* Replies that came while a question was on the screen, oldest first. Starts zeroed. */
struct held_replies {
	Corpoclaw__Reply **items;
	size_t count;
	size_t taken;
};

/*
 * Returns once the question is answered or waits no longer. The terminal is raw, and the caller
 * relays nothing meanwhile, so the workload neither draws on the screen nor sees a key.
 */
void prompt_ask(const char *state_dir, struct channel *supervisor, const Corpoclaw__Prompt *prompt,
                struct held_replies *held);
/* The caller frees it. NULL if there is none. */
Corpoclaw__Reply *held_replies_take(struct held_replies *held);
