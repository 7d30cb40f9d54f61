/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Takes secrets out of events before they reach a spool or the log. Each becomes REDACTED; every
 * other byte stays. docs/storage.md lists what is found and what is missed.
 */
#pragma once

#include <stdbool.h>

#include "base/buffer.h"
#include "schemas/event.pb-c.h"

#define REDACTED "[redacted]"
/* A shorter value would be found in text that has nothing to do with it. */
#define REDACT_VALUE_MIN 6

/* The values that are known to be secret. A zeroed struct knows none. */
struct redactor {
	struct known_secret *secrets;
	size_t count;
};

/* Learns the value if the name or the value looks secret, and any secret inside the value. */
void redactor_learn_variable(struct redactor *redactor, const char *entry);
/* Keeps it where no child can see it. Of the values with one `owner`, the last few are kept. */
void redactor_learn_secret(struct redactor *redactor, const void *owner, const char *value,
                           size_t size);
void redactor_free(struct redactor *redactor);

/*
 * NULL if the message holds no secret, or else a copy without, which the caller frees with
 * message_free(). It looks at the fields in which a workload or a user has a say.
 */
void *redact_message(const struct redactor *redactor, const ProtobufCMessage *message);
