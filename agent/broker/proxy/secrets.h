/* SPDX-License-Identifier: Apache-2.0 */
/* The secrets that the supervisor has sent, and all the forms in which they must not come back. */
#pragma once

#include "agent/broker/proxy/needles.h"
#include "schemas/broker.pb-c.h"

/* Copies it, and wipes the message's value. */
void secrets_take(Broker__Secret *given);
/* NULL if it is missing or has expired. Valid until the next order. */
const struct buffer *secret_value(const char *name);
/* Appends the value of the route's header. False if there is no secret that a header can hold. */
bool secret_write(const Broker__Route *route, struct buffer *out);
/* Tells the supervisor that an upstream has rejected it, but not at every request. */
void secret_report_stale(const char *name);

struct needles *secrets_needles(void);
/* Masks them in a whole text. Whether there was any. */
bool secrets_mask(char *text, size_t size);
