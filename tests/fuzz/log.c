/* SPDX-License-Identifier: Apache-2.0 */
/* Frames as they come, and their payloads as if each hash had been right. */
#include <string.h>
#include <sys/mman.h>

#include "agent/audit/chain.h"
#include "agent/audit/event_line.h"
#include "base/alloc.h"
#include "base/fd.h"
#include "base/message.h"
#include "evidence/event_json.h"
#include "evidence/event_time.h"

static void read_frames(const uint8_t *data, size_t size)
{
	_cleanup_close_ int fd = memfd_create("segment", MFD_CLOEXEC);
	_cleanup_(frame_reader_free) struct frame_reader frames = { .fd = fd };
	struct frame frame;
	int r = fd_write_all(fd, data, size);

	if (r < 0)
		abort();
	while ((r = frame_reader_next(&frames, HASH_LEAF, &frame)) > 0)
		continue;
	if (r == 0 && frames.offset + frames.unfinished != size)
		abort();
}

static void follow_chain(const uint8_t *data, size_t size)
{
	_cleanup_(chain_free) struct chain chain = {};
	const struct frame frame = { data, size, &(struct hash){} };
	struct log_record record;

	if (chain_load(&chain, &frame) == 0 && chain_matches(&chain, true, &frame))
		abort();
	if (log_record_parse(&record, (ProtobufCBinaryData){ size, (uint8_t *)data }, NULL) &&
	    chain_check(&chain, &record.fields, NULL) == 0)
		chain_advance(&chain, record.tenant, &record.hash);
}

static void show_event(const uint8_t *data, size_t size)
{
	_cleanup_(event_free_unpackedp) Corpoclaw__Event *event =
		message_unpack(&corpoclaw__event__descriptor, data, size);
	const struct log_record record = {};
	_cleanup_buffer_ struct buffer line = {};
	_cleanup_free_ char *json = NULL;
	json_auto_t *object = NULL;

	if (!event)
		return;
	object = log_record_to_json(&record, event);
	json = json_dumps(object, 0);
	event_to_line(&line, event);
	if (!json || !json_object_get(object, "tenant") || strpbrk(line.data, "\n\r\x1b"))
		abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	_cleanup_free_ char *text = xstrndup((const char *)data, size);

	read_frames(data, size);
	follow_chain(data, size);
	show_event(data, size);
	event_time_parse(text, 0, &(uint64_t){ 0 });
	return 0;
}
