/* SPDX-License-Identifier: Apache-2.0 */
#include "evidence/outline.h"

#include "evidence/wire.h"

#define FIRST_TYPE_ID CORPOCLAW__EVENT__TYPE_START

bool event_outline_read(struct event_outline *outline, ProtobufCBinaryData packed)
{
	struct reader reader = reader_of(packed.data, packed.len);
	struct wire_field field;

	outline->packed = packed;
	outline->sandbox_sequence = outline->type = 0;
	outline->tenant[0] = '\0';
	while (wire_next(&reader, &field)) {
		if (field.id == EVENT_FIELD_TENANT &&
		    !wire_copy_text(field.bytes, outline->tenant, sizeof(outline->tenant)))
			return false;
		if (field.id == EVENT_FIELD_SANDBOX_SEQUENCE)
			outline->sandbox_sequence = field.number;
		if (field.id >= FIRST_TYPE_ID)
			outline->type = field.id;
	}
	return !reader.failed;
}
