/* SPDX-License-Identifier: Apache-2.0 */
/* As much of a packed Event as it takes to file it, read without unpacking it. */
#pragma once

#include "evidence/record.h"

/* The numbers of an Event's fields, for those who read them off the wire. */
enum {
	EVENT_FIELD_TIME = 1,
	EVENT_FIELD_SANDBOX = 2,
	EVENT_FIELD_TENANT = 3,
	EVENT_FIELD_TASK = 5,
	EVENT_FIELD_SANDBOX_SEQUENCE = 6,
};

struct event_outline {
	ProtobufCBinaryData packed;
	uint64_t sandbox_sequence;
	uint32_t type; /* Corpoclaw__Event__TypeCase */
	char tenant[RECORD_TENANT_MAX + 1];
};

/* False if the bytes are no message, or its tenant is no name that a record can have. */
bool event_outline_read(struct event_outline *outline, ProtobufCBinaryData packed);
