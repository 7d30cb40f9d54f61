/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/sandbox/record.h"

#include "agent/api/channel.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/message.h"
#include "schemas/sandbox_maps.h"

#define RECORD_FILE "record"
#define RECORD_VERSION 1

int record_write(int sandbox_dir, Corpoclaw__SandboxRecord *record)
{
	_cleanup_buffer_ struct buffer packed = {};

	record->version = RECORD_VERSION;
	message_pack(&record->base, &packed);
	return file_replace(sandbox_dir, RECORD_FILE, packed.data, packed.size, 0600, false);
}

Corpoclaw__SandboxRecord *record_read(int sandbox_dir)
{
	_cleanup_message_ Corpoclaw__SandboxRecord *record = NULL;
	_cleanup_buffer_ struct buffer packed = {};

	if (file_read(sandbox_dir, RECORD_FILE, CHANNEL_MESSAGE_MAX, &packed) == 0)
		record = message_unpack(&corpoclaw__sandbox_record__descriptor, packed.data,
		                        packed.size);
	return record && record->version == RECORD_VERSION ? TAKE_PTR(record) : NULL;
}

Corpoclaw__Event record_event(const Corpoclaw__SandboxInfo *info)
{
	Corpoclaw__Event event = CORPOCLAW__EVENT__INIT;

	event.time_ns = clock_ns(CLOCK_REALTIME);
	event.sandbox = info->sandbox;
	event.tenant = info->tenant;
	event.user = info->user;
	event.task = info->task;
	if (info->in_pod) {
		event.origin_case = CORPOCLAW__EVENT__ORIGIN_IN_POD;
		event.in_pod = info->in_pod;
	}
	return event;
}

Corpoclaw__WorkspaceOutcome workspace_message(const struct workspace_outcome *outcome)
{
	Corpoclaw__WorkspaceOutcome message = CORPOCLAW__WORKSPACE_OUTCOME__INIT;

	message.result = (char *)(outcome->result ?: "");
	message.written = outcome->written;
	message.held = outcome->held;
	message.conflicts = outcome->conflicts;
#define LIST(field, fate) \
	(message.field = outcome->paths[fate].items, message.n_##field = outcome->paths[fate].count)
	LIST(written_paths, FATE_WRITTEN);
	LIST(deleted_paths, FATE_DELETED);
	LIST(held_paths, FATE_HELD);
	LIST(conflict_paths, FATE_CONFLICT);
	LIST(quarantined_paths, FATE_QUARANTINED);
#undef LIST
	message.unlisted = outcome->unlisted;
	return message;
}

const char *reason_word(unsigned int reason)
{
	static const char *const words[] = {
#define X(constant, word, sentence) [constant] = (word),
		REASONS(X)
#undef X
	};

	return words[reason];
}
