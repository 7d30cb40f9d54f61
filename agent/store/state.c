/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/store/state.h"

#include "agent/audit/frame.h"
#include "base/file.h"
#include "base/message.h"

#define STATE_VERSION 1

int storage_state_read(int state_dir, const char *file, Corpoclaw__StorageState **out,
                       struct error *err)
{
	_cleanup_close_ int fd =
		openat(state_dir, file, O_RDONLY | O_NONBLOCK | O_NOFOLLOW | O_CLOEXEC);
	_cleanup_message_ Corpoclaw__StorageState *state = NULL;
	_cleanup_buffer_ struct buffer storage = {};
	const Corpoclaw__StorageState empty = CORPOCLAW__STORAGE_STATE__INIT;
	struct frame frame;
	int r = fd < 0 ? error_negative(errno)
	               : frame_read_at(fd, 0, HASH_LOCAL, FRAME_PAYLOAD_MAX, &storage, &frame);

	if (r == -ENOENT) {
		*out = message_copy(&empty.base);
		return 0;
	}
	if (r < 0 && r != -EBADMSG)
		return error_errno(err, r, "cannot read %s in the state directory", file);
	state = r ? NULL
	          : message_unpack(&corpoclaw__storage_state__descriptor, frame.payload,
	                           frame.size);
	if (!state || state->version != STATE_VERSION)
		return error_set(
			err, EBADMSG,
			"%s in the state directory is damaged, or a newer CorpoClaw wrote it",
			file);
	*out = TAKE_PTR(state);
	return 0;
}

int storage_state_write(int state_dir, const char *file, Corpoclaw__StorageState *state,
                        struct error *err)
{
	_cleanup_buffer_ struct buffer packed = {}, frame = {};
	int r = 0;

	state->version = STATE_VERSION;
	message_pack(&state->base, &packed);
	frame_put(&frame, HASH_LOCAL, packed.data, packed.size);
	if (packed.size > FRAME_PAYLOAD_MAX)
		r = -EFBIG;
	else if (state->n_holds || state->erasure)
		r = file_replace(state_dir, file, frame.data, frame.size, 0600, true);
	else if (unlinkat(state_dir, file, 0) < 0 ? errno != ENOENT : fsync(state_dir) < 0)
		r = -errno;
	return r < 0 ? error_errno(err, r, "cannot write %s in the state directory", file) : 0;
}

int holds_forbid(int state_dir, struct error *err)
{
	_cleanup_message_ Corpoclaw__StorageState *state = NULL;
	int r = storage_state_read(state_dir, HOLDS_FILE, &state, err);

	if (r < 0)
		return error_wrap(err, r, "a legal hold may be in force");
	if (state->n_holds)
		return error_set(err, EBUSY, "the legal hold '%s' is in force",
		                 state->holds[0]->name);
	return 0;
}
