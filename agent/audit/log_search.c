/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/audit/log_search.h"

#include <string.h>

#include "agent/audit/segment.h"

static uint64_t sequence_in_sandbox(const struct frame *frame, const char *sandbox)
{
	_cleanup_(record_freep) Corpoclaw__Record *record = NULL;
	_cleanup_(event_free_unpackedp) Corpoclaw__Event *event = NULL;

	if (!memmem(frame->payload, frame->size, sandbox, strlen(sandbox)))
		return 0;
	record = corpoclaw__record__unpack(NULL, frame->size, frame->payload);
	if (record)
		event = corpoclaw__event__unpack(NULL, record->event.len, record->event.data);
	return event && !strcmp(event->sandbox, sandbox) ? event->sandbox_sequence : 0;
}

static int search_segment(int dir, struct log_position from, const char *sandbox, uint64_t *highest)
{
	struct frame_reader frames = { .fd = -1 };
	struct frame frame;
	int r = segment_open(dir, from.segment, &frames, &frame, NULL);

	if (r == 0) {
		frame_reader_seek(&frames, MAX(from.offset, frames.offset));
		while ((r = frame_reader_next(&frames, FRAME_RECORD, &frame)) > 0) {
			uint64_t sequence = sequence_in_sandbox(&frame, sandbox);

			*highest = MAX(*highest, sequence);
		}
	}
	frame_reader_free(&frames);
	closep(&frames.fd);
	return r;
}

int log_search(int dir, struct log_position from, const char *sandbox, uint64_t *sandbox_sequence,
               struct error *err)
{
	_cleanup_(segment_list_free) struct segment_list list = {};
	int r = segment_list_read(dir, &list);

	*sandbox_sequence = 0;
	for (size_t i = 0; r == 0 && i < list.count; i++) {
		struct log_position whole = { .segment = list.firsts[i] };

		if (whole.segment < from.segment)
			continue;
		r = search_segment(dir, whole.segment == from.segment ? from : whole, sandbox,
		                   sandbox_sequence);
		/* `from` may be a place in a log that has since been moved aside. */
		if (r == -EBADMSG && whole.segment == from.segment)
			r = search_segment(dir, whole, sandbox, sandbox_sequence);
	}
	return r < 0 ? error_errno(err, r, "cannot search the log; try `corpoclaw log verify`") : 0;
}
