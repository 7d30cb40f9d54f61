/* SPDX-License-Identifier: Apache-2.0 */
#include <criterion/criterion.h>
#include <signal.h>
#include <string.h>

#include "tests/fuzz/channel_invariants.h"
#include "wire/order.h"

#define ROUNDS_MAX 100000

static struct mux host, guest;

static void connect_ends(void)
{
	int pair[2];

	signal(SIGPIPE, SIG_IGN);
	cr_assert_eq(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, pair), 0);
	mux_init(&host, pair[0]);
	mux_init(&guest, pair[1]);
}

static void free_ends(void)
{
	mux_free(&host);
	mux_free(&guest);
}

TestSuite(mux, .init = connect_ends, .fini = free_ends);

static void serve(int rounds)
{
	while (rounds--) {
		cr_assert_eq(channel_serve_once(&guest), 0);
		cr_assert_eq(channel_serve_once(&host), 0);
	}
}

/* Returns the end that the test keeps. */
static int attach_pipe(struct mux *mux, enum guest_stream stream, unsigned int flags)
{
	int ends[2];

	cr_assert_eq(pipe2(ends, O_NONBLOCK), 0);
	cr_assert_eq(mux_attach(mux, stream, ends[flags != MUX_READS], flags), 0);
	return ends[flags == MUX_READS];
}

static uint8_t byte_at(size_t stream, size_t offset)
{
	return (offset * 2654435761u >> 13) + stream;
}

Test(mux, streams_arrive_whole_at_any_pace)
{
	static uint8_t chunk[100000];
	const size_t total = 3 * (size_t)MUX_WINDOW;
	size_t sent[2] = {}, got[2] = {}, ended = 0;
	unsigned int seed = 1;
	int from[2], to[2];

	for (size_t i = 0; i < 2; i++) {
		from[i] = attach_pipe(&guest, STREAM_STDOUT + i, MUX_READS);
		to[i] = attach_pipe(&host, STREAM_STDOUT + i, MUX_WRITES);
	}
	for (int round = 0; ended < 2 && round < ROUNDS_MAX; round++) {
		size_t i = rand_r(&seed) % 2, size = 1 + rand_r(&seed) % sizeof(chunk);
		ssize_t moved;

		if (rand_r(&seed) % 2 && from[i] >= 0) {
			size = MIN(size, total - sent[i]);
			for (size_t at = 0; at < size; at++)
				chunk[at] = byte_at(i, sent[i] + at);
			moved = write(from[i], chunk, size);
			sent[i] += MAX(moved, 0);
			if (sent[i] == total)
				closep(&from[i]);
		} else if (to[i] >= 0 && (moved = read(to[i], chunk, size)) >= 0) {
			for (ssize_t at = 0; at < moved; at++)
				if (chunk[at] != byte_at(i, got[i]++))
					cr_assert_fail("stream %zu differs at %zu", i, got[i]);
			ended += !moved;
			if (!moved)
				closep(&to[i]);
		}
		serve(1);
	}
	cr_assert(got[0] == total && got[1] == total);
	serve(2);
	cr_assert(mux_is_settled(&guest, STREAM_STDOUT) && mux_is_settled(&guest, STREAM_STDERR));
}

Test(mux, a_stream_that_nobody_reads_holds_up_no_other)
{
	int said = attach_pipe(&guest, STREAM_SENSOR, MUX_READS);
	int heard = attach_pipe(&host, STREAM_SENSOR, MUX_WRITES);
	char byte = 0;

	attach_pipe(&host, STREAM_STDOUT, MUX_WRITES);
	mux_attach(&guest, STREAM_STDOUT, open("/dev/zero", O_RDONLY), MUX_READS);
	serve(50);
	cr_assert_gt(guest.streams[STREAM_STDOUT].unsettled, MUX_WINDOW - MUX_FRAME_MAX);
	cr_assert(channel_is_bounded(&host));

	cr_assert_eq(write(said, "x", 1), 1);
	serve(2);
	cr_assert(read(heard, &byte, 1) == 1 && byte == 'x');
}

Test(mux, a_drained_stream_settles_only_once_its_reader_has_all)
{
	int writer = attach_pipe(&guest, STREAM_STDOUT, MUX_READS), reader;
	char text[8] = {};

	cr_assert_eq(write(writer, "last", 4), 4);
	mux_drain(&guest, STREAM_STDOUT); /* though a daemon still has the pipe open */
	serve(5);
	cr_assert_not(mux_is_settled(&guest, STREAM_STDOUT));

	reader = attach_pipe(&host, STREAM_STDOUT, MUX_WRITES);
	serve(2);
	cr_assert(mux_is_settled(&guest, STREAM_STDOUT));
	cr_assert(read(reader, text, sizeof(text)) == 4 && read(reader, text + 4, 1) == 0);
}

Test(mux, a_reader_that_leaves_breaks_the_writers_pipe)
{
	int writer = attach_pipe(&guest, STREAM_STDOUT, MUX_READS);

	close(attach_pipe(&host, STREAM_STDOUT, MUX_WRITES));
	cr_assert_eq(write(writer, "x", 1), 1);
	serve(4);
	cr_assert(write(writer, "x", 1) < 0 && errno == EPIPE);
	cr_assert(mux_is_settled(&guest, STREAM_STDOUT));
}

Test(mux, messages_are_written_whole_and_one_by_one)
{
	const uint32_t messages[] = { 8, 1, 12, 2, 3 };
	int writer = attach_pipe(&host, STREAM_FILES, MUX_READS), device[2];
	char packet[64];

	cr_assert_eq(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK, 0, device), 0);
	mux_attach(&guest, STREAM_FILES, device[0], MUX_WRITES | MUX_WHOLE_MESSAGES);
	for (size_t i = 0; i < sizeof(messages); i++) {
		cr_assert_eq(write(writer, (const char *)messages + i, 1), 1);
		serve(2);
	}
	cr_assert_eq(read(device[1], packet, sizeof(packet)), 8);
	cr_assert_eq(read(device[1], packet, sizeof(packet)), 12);
}

static int hear(const struct mux_frame *frame, size_t times)
{
	static const char data[1 << 16];
	int r = 0;

	for (; times && !r; times--) {
		cr_assert_eq(write(guest.fd, frame, sizeof(*frame)), (ssize_t)sizeof(*frame));
		if (frame->type == MUX_DATA && frame->value == sizeof(data))
			cr_assert_eq(write(guest.fd, data, sizeof(data)), (ssize_t)sizeof(data));
		r = channel_serve_once(&host);
	}
	return r;
}

Test(mux, a_guest_may_fill_its_window_and_no_more)
{
	const struct mux_frame frame = { MUX_DATA, STREAM_STDOUT, 1 << 16 };

	cr_assert_eq(hear(&frame, MUX_WINDOW >> 16), 0);
	cr_assert_eq(hear(&frame, 1), -EBADMSG);
}

Test(mux, bad_frames_end_the_channel)
{
	static const struct mux_frame bad[] = {
		{ 0, 0, 0 },
		{ MUX_BYE + 1, 0, 0 },
		{ MUX_END, STREAM_COUNT, 0 },
		{ MUX_DATA, STREAM_STDOUT, MUX_FRAME_MAX + 1 },
		{ MUX_CREDIT, STREAM_STDIN, 1 },
	};

	for (size_t i = 0; i < ARRAY_SIZE(bad); i++) {
		cr_assert_eq(hear(&bad[i], 1), -EBADMSG, "frame %zu", i);
		free_ends();
		connect_ends();
	}
	cr_assert_eq(hear(&(struct mux_frame){ MUX_BYE, 0, 0 }, 1), 0);
	cr_assert_eq(hear(&(struct mux_frame){ MUX_END, 0, 0 }, 1), -EBADMSG);
}

Test(mux, random_frames_cost_bounded_memory)
{
	for (unsigned int seed = 1; seed <= 200; seed++) {
		_cleanup_buffer_ struct buffer said = {};
		unsigned int state = seed;

		for (int i = 0; i < 40; i++) {
			struct mux_frame frame = { rand_r(&state) % 4 ? MUX_DATA
				                                      : 1 + rand_r(&state) % 5,
				                   rand_r(&state) % STREAM_COUNT,
				                   rand_r(&state) % (1u << rand_r(&state) % 18) };

			buffer_append(&said, &frame, sizeof(frame));
			if (frame.type == MUX_DATA)
				memset(buffer_extend(&said, frame.value), i, frame.value);
		}
		cr_assert(channel_survives((uint8_t *)said.data, said.size,
		                           1000 + rand_r(&state) % 90000),
		          "seed %u", seed);
	}
}

Test(order, fields_are_found_past_unknown_ones_and_a_cut_one_is_absent)
{
	_cleanup_buffer_ struct buffer body = {};

	order_put(&body, 999, "later", 5);
	order_put_number(&body, FIELD_UID, 1000);
	order_put_text(&body, FIELD_SHARE, "/tmp");
	for (size_t size = 0; size <= body.size; size++) {
		struct reader cut = reader_of(body.data, size);

		cr_assert_eq(order_number(cut, FIELD_UID), size >= 13 + 16 ? 1000 : 0);
		cr_assert_str_eq(order_text(order_find(cut, FIELD_SHARE)) ?: "",
		                 size == body.size ? "/tmp" : "");
	}
}
