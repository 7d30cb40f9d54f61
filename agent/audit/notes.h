/* SPDX-License-Identifier: Apache-2.0 */
/* The records that the agent makes about itself, the log and its operators. */
#pragma once

#include "agent/audit/log.h"

int log_note(struct log *log, const char *action, const char *detail, const char *actor,
             struct error *err);

int log_checkpoint(struct log *log, const char *note, uint64_t time_ns, struct error *err);

int log_attestation(struct log *log, const Corpoclaw__Attestation *attestation, const char *tenant,
                    struct error *err);

/* Written as ADMIN_ACTION(.action = "hold", .actor = actor). Text that is left out is empty. */
#define ADMIN_ACTION(...)                                                              \
	(&(Corpoclaw__AdminAction){                                                    \
		.base = PROTOBUF_C_MESSAGE_INIT(&corpoclaw__admin_action__descriptor), \
		__VA_ARGS__ })

#define AGENT_NOTE(...)                                                              \
	(&(Corpoclaw__AgentNote){                                                    \
		.base = PROTOBUF_C_MESSAGE_INIT(&corpoclaw__agent_note__descriptor), \
		__VA_ARGS__ })

#define EVENTS_LOST(from, number)                                                           \
	(&(Corpoclaw__Loss){ .base = PROTOBUF_C_MESSAGE_INIT(&corpoclaw__loss__descriptor), \
	                     .source = (char *)(from),                                      \
	                     .count = (number) })

int log_admin_action(struct log *log, const Corpoclaw__AdminAction *action, struct error *err);
