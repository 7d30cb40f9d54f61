/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/store/keys.h"

#include "evidence/outline.h"
#include "evidence/wire.h"

bool record_keys_read(const struct log_record *record, struct record_keys *out)
{
	struct reader reader = reader_of(record->fields.event.data, record->fields.event.len);
	struct wire_field field;

	*out = (struct record_keys){};
	while (wire_next(&reader, &field)) {
		if (field.id == EVENT_FIELD_TIME)
			out->time_ns = field.number;
		else if (field.id == EVENT_FIELD_SANDBOX)
			out->names[KEY_SANDBOX] = field.bytes;
		else if (field.id == EVENT_FIELD_TENANT)
			out->names[KEY_TENANT] = field.bytes;
		else if (field.id == EVENT_FIELD_TASK)
			out->names[KEY_TASK] = field.bytes;
	}
	return !reader.failed;
}

const char *filter_name(const struct log_filter *filter, enum key_kind kind)
{
	if (kind == KEY_SANDBOX)
		return filter->sandbox;
	return kind == KEY_TENANT ? filter->tenant : filter->task;
}

bool filter_meets(const struct log_filter *filter, uint64_t earliest_ns, uint64_t latest_ns)
{
	return latest_ns >= filter->since_ns &&
	       (!filter->until_ns || earliest_ns < filter->until_ns);
}

bool record_keys_match(const struct record_keys *keys, const struct log_filter *filter)
{
	for (enum key_kind kind = 0; kind < KEY_KINDS; kind++) {
		const char *wanted = filter_name(filter, kind);
		ProtobufCBinaryData name = keys->names[kind];

		if (wanted && (strlen(wanted) != name.len ||
		               (name.len && memcmp(wanted, name.data, name.len) != 0)))
			return false;
	}
	return filter_meets(filter, keys->time_ns, keys->time_ns);
}
