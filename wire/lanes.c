/* SPDX-License-Identifier: Apache-2.0 */
#include "wire/lanes.h"

#include <errno.h>
#include <string.h>

#include "base/fd.h"

/* More than the pipes hold. A process left in the background could write for ever. */
#define DRAIN_MAX (2u << 20)
/* Only a peer that answers what it has not read can make this much wait. */
#define OUTPUT_MAX ((size_t)2 * LANES * LANE_STREAMS * LANE_CHUNK)

static bool we_send(const struct lanes *lanes, unsigned int stream)
{
	return (stream == LANE_OUTPUT || stream == LANE_ERRORS) != lanes->is_host;
}

static void put(struct lanes *lanes, enum lane_frame_type type, unsigned int lane,
                unsigned int stream, uint32_t value)
{
	const struct lane_frame frame = { type, lane, stream, value };

	buffer_append(&lanes->output, &frame, sizeof(frame));
}

static void close_lane(struct lane *lane)
{
	for (size_t i = 0; lane->open && i < LANE_STREAMS; i++) {
		closep(&lane->streams[i].fd);
		buffer_free(&lane->streams[i].arrived);
	}
	lane->open = false;
}

void lanes_init(struct lanes *lanes, int fd, bool is_host,
                void (*changed)(struct lanes *lanes, unsigned int lane, unsigned int status))
{
	*lanes = (struct lanes){ .fd = fd, .is_host = is_host, .changed = changed };
}

void lanes_free(struct lanes *lanes)
{
	for (size_t i = 0; i < LANES; i++)
		close_lane(&lanes->all[i]);
	closep(&lanes->fd);
	buffer_free(&lanes->input);
	buffer_free(&lanes->output);
}

void lanes_accept(struct lanes *lanes, unsigned int lane, const int fds[static LANE_STREAMS])
{
	lanes->all[lane] = (struct lane){ .open = true, .status = -1, .drain_left = DRAIN_MAX };
	for (size_t i = 0; i < LANE_STREAMS; i++) {
		lanes->all[lane].streams[i].fd = fds[i];
		if (fds[i] >= 0)
			fd_set_nonblocking(fds[i]);
	}
}

void lanes_open(struct lanes *lanes, unsigned int lane, const int fds[static LANE_STREAMS])
{
	lanes_accept(lanes, lane, fds);
	put(lanes, LANE_OPEN, lane, 0, 0);
}

void lanes_finish(struct lanes *lanes, unsigned int lane, int status)
{
	lanes->all[lane].status = status;
}

static void send_chunk(struct lanes *lanes, unsigned int number, unsigned int index)
{
	static char chunk[LANE_CHUNK];
	struct lane *lane = &lanes->all[number];
	struct lane_stream *stream = &lane->streams[index];
	ssize_t got = lane->drain_left ? read(stream->fd, chunk, sizeof(chunk)) : 0;

	if (got > 0) {
		put(lanes, LANE_DATA, number, index, got);
		buffer_append(&lanes->output, chunk, got);
		stream->untaken = true;
		if (lane->status >= 0)
			lane->drain_left -= MIN(lane->drain_left, (size_t)got);
	} else if (!got || errno != EAGAIN || lane->status >= 0) {
		closep(&stream->fd);
		put(lanes, LANE_END, number, index, 0);
	}
}

static void deliver(struct lanes *lanes, unsigned int number, unsigned int index)
{
	struct lane_stream *stream = &lanes->all[number].streams[index];
	ssize_t moved = write(stream->fd, stream->arrived.data, stream->arrived.size);

	if (moved < 0 && errno == EAGAIN)
		return;
	buffer_drop_front(&stream->arrived, moved < 0 ? stream->arrived.size : (size_t)moved);
	if (moved < 0)
		closep(&stream->fd);
	if (!stream->arrived.size)
		put(lanes, moved < 0 ? LANE_REFUSE : LANE_TAKEN, number, index, 0);
}

static void serve_lane(struct lanes *lanes, unsigned int number)
{
	struct lane *lane = &lanes->all[number];

	for (unsigned int i = 0; i < LANE_STREAMS; i++) {
		if (lane->streams[i].arrived.size)
			deliver(lanes, number, i);
		else if (we_send(lanes, i) && lane->streams[i].fd >= 0 && !lane->streams[i].untaken)
			send_chunk(lanes, number, i);
	}
	if (lane->status >= 0 && lane->streams[LANE_OUTPUT].fd < 0 &&
	    lane->streams[LANE_ERRORS].fd < 0) {
		put(lanes, LANE_CLOSE, number, 0, lane->status);
		close_lane(lane);
	}
}

static int obey(struct lanes *lanes, const struct lane_frame *frame, const char *data)
{
	struct lane *lane = &lanes->all[frame->lane];
	struct lane_stream *stream = &lane->streams[frame->stream];
	bool ours = we_send(lanes, frame->stream);

	if (frame->type == LANE_OPEN && !lanes->is_host && !lane->open) {
		lanes->changed(lanes, frame->lane, 0);
	} else if (!lane->open) {
		return lanes->is_host ? -EBADMSG : 0; /* the host had yet to hear of the close */
	} else if (frame->type == LANE_CLOSE && lanes->is_host && frame->value <= UINT8_MAX) {
		close_lane(lane);
		lanes->changed(lanes, frame->lane, frame->value);
	} else if (frame->type == LANE_DATA && !ours && !stream->arrived.size && frame->value) {
		buffer_append(&stream->arrived, data, frame->value);
	} else if (frame->type == LANE_TAKEN && ours && stream->untaken) {
		stream->untaken = false;
	} else if (frame->type == (ours ? LANE_REFUSE : LANE_END) && !stream->arrived.size) {
		closep(&stream->fd);
	} else {
		return -EBADMSG;
	}
	return 0;
}

static int take_frames(struct lanes *lanes)
{
	struct buffer *input = &lanes->input;
	struct lane_frame frame;
	size_t at = 0;

	while (input->size - at >= sizeof(frame)) {
		size_t size;

		memcpy(&frame, input->data + at, sizeof(frame));
		size = frame.type == LANE_DATA ? frame.value : 0;
		if (frame.lane >= LANES || frame.stream >= LANE_STREAMS || size > LANE_CHUNK)
			return -EBADMSG;
		if (input->size - at < sizeof(frame) + size)
			break;
		if (obey(lanes, &frame, input->data + at + sizeof(frame)) < 0)
			return -EBADMSG;
		at += sizeof(frame) + size;
	}
	buffer_drop_front(input, at);
	return 0;
}

size_t lanes_prepare_poll(const struct lanes *lanes, struct pollfd fds[static LANES_POLL_FDS])
{
	size_t count = 1;

	fds[0] = (struct pollfd){ lanes->fd, POLLIN | (lanes->output.size ? POLLOUT : 0), 0 };
	for (const struct lane *lane = lanes->all; lane < lanes->all + LANES; lane++) {
		for (size_t i = 0; lane->open && i < LANE_STREAMS; i++) {
			const struct lane_stream *stream = &lane->streams[i];

			if (stream->arrived.size)
				fds[count++] = (struct pollfd){ stream->fd, POLLOUT, 0 };
			else if (we_send(lanes, i) && stream->fd >= 0 && !stream->untaken)
				fds[count++] = (struct pollfd){ stream->fd, POLLIN, 0 };
		}
	}
	return count;
}

int lanes_serve(struct lanes *lanes)
{
	size_t had = lanes->input.size, most = sizeof(struct lane_frame) + LANE_CHUNK;
	ssize_t moved = read(lanes->fd, buffer_extend(&lanes->input, most), most);

	buffer_truncate(&lanes->input, had + MAX(moved, 0));
	if (!moved || (moved < 0 && errno != EAGAIN))
		return -EPIPE;
	if (take_frames(lanes) < 0 || lanes->output.size > OUTPUT_MAX)
		return -EBADMSG;
	for (unsigned int i = 0; i < LANES; i++)
		if (lanes->all[i].open)
			serve_lane(lanes, i);
	if (!lanes->output.size)
		return 0;
	moved = write(lanes->fd, lanes->output.data, lanes->output.size);
	if (moved < 0)
		return errno == EAGAIN ? 0 : -EPIPE;
	buffer_drop_front(&lanes->output, moved);
	return 0;
}
