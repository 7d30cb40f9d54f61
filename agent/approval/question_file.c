/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/approval/question_file.h"

#include "agent/api/channel.h"
#include "base/file.h"
#include "base/message.h"
#include "schemas/supervisor.pb-c.h"

#define QUESTION_FILE "approvals"
#define QUESTION_FILE_VERSION 1

int question_file_write(int sandbox_dir, Corpoclaw__Event **events, size_t count)
{
	Corpoclaw__OpenApprovals file = CORPOCLAW__OPEN_APPROVALS__INIT;
	Corpoclaw__ApprovalList list = CORPOCLAW__APPROVAL_LIST__INIT;
	_cleanup_buffer_ struct buffer packed = {};

	if (!count)
		return unlinkat(sandbox_dir, QUESTION_FILE, 0) < 0 ? -errno : 0;
	list.events = events;
	list.n_events = count;
	file.version = QUESTION_FILE_VERSION;
	file.list = &list;
	message_pack(&file.base, &packed);
	return file_replace(sandbox_dir, QUESTION_FILE, packed.data, packed.size, 0600, false);
}

Corpoclaw__ApprovalList *question_file_read(int sandbox_dir)
{
	_cleanup_message_ Corpoclaw__OpenApprovals *file = NULL;
	_cleanup_buffer_ struct buffer packed = {};

	if (file_read(sandbox_dir, QUESTION_FILE, CHANNEL_MESSAGE_MAX, &packed) == 0)
		file = message_unpack(&corpoclaw__open_approvals__descriptor, packed.data,
		                      packed.size);
	if (!file || file->version != QUESTION_FILE_VERSION || !file->list)
		return NULL;
	for (size_t i = 0; i < file->list->n_events; i++)
		if (file->list->events[i]->type_case != CORPOCLAW__EVENT__TYPE_APPROVAL)
			return NULL;
	return TAKE_PTR(file->list);
}
