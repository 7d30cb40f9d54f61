/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Plays a hostile peer and the owners of the strands' sockets. Whatever they do, bytes arrive as
 * they were sent, no window is passed, and no strand is left behind.
 */
#pragma once

#include <string.h>
#include <sys/eventfd.h>
#include <sys/socket.h>

#include "agent/api/channel.h"
#include "agent/broker/proxy/loop.h"
#include "agent/broker/trunk/strands.h"
#include "base/message.h"
#include "base/spawn.h"

#define PLAYED_STRANDS 5
#define PATTERN_PERIOD 251
#define PLAYED_SIZE_MAX (255 * 1029) /* a little over a window */

enum strand_move {
	MOVE_ACCEPT,
	MOVE_ATTACH,
	MOVE_OFFER,
	MOVE_DATA,
	MOVE_CREDIT,
	MOVE_END,
	MOVE_GONE,
	MOVE_WRITE,
	MOVE_READ,
	MOVE_SHUT,
	MOVE_CLOSE,
	STRAND_MOVES,
};

/* By number. What goes in is from the peer to the socket. */
static struct played_strand {
	struct strand *unattached;
	int fd; /* the far end of its socket */
	bool opened, peer_ended, peer_gone, ended, gone;
	size_t in_sent, in_read, in_credited, out_written, out_heard, out_credited;
} played[PLAYED_STRANDS];
static uint8_t strand_pattern[PLAYED_SIZE_MAX + PATTERN_PERIOD];

static inline void strand_insist(bool holds)
{
	if (!holds)
		abort();
}

static inline uint8_t *pattern_from(size_t offset)
{
	return strand_pattern + offset % PATTERN_PERIOD;
}

static inline void check_sent_frame(const Enclave__Frame *frame)
{
	struct played_strand *one = &played[frame->strand];

	strand_insist(frame->strand < PLAYED_STRANDS);
	if (!one->opened)
		return;
	strand_insist(!one->gone && !one->peer_gone);
	if (frame->type_case == ENCLAVE__FRAME__TYPE_DATA) {
		strand_insist(!one->ended && !memcmp(frame->data.data, pattern_from(one->out_heard),
		                                     frame->data.len));
		one->out_heard += frame->data.len;
	}
	one->in_credited += frame->type_case == ENCLAVE__FRAME__TYPE_CREDIT ? frame->credit : 0;
	one->ended |= frame->type_case == ENCLAVE__FRAME__TYPE_END;
	one->gone |= frame->type_case == ENCLAVE__FRAME__TYPE_GONE;
	strand_insist(one->in_credited <= one->in_sent &&
	              one->out_heard <= MIN(one->out_written, one->out_credited + STRAND_WINDOW));
}

static inline void play_frame(enum strand_move move, uint64_t number, size_t size)
{
	struct played_strand *one = &played[number];
	bool lives = one->opened && !one->gone, is_sure = !one->peer_gone, fits = true;
	Enclave__Frame frame = ENCLAVE__FRAME__INIT;

	frame.strand = number;
	if (move == MOVE_DATA) {
		frame.type_case = ENCLAVE__FRAME__TYPE_DATA;
		frame.data = (ProtobufCBinaryData){ size, pattern_from(one->in_sent) };
		fits = !one->peer_ended && one->in_sent + size <= one->in_credited + STRAND_WINDOW;
		one->in_sent += lives && fits ? size : 0;
	} else if (move == MOVE_CREDIT) {
		frame.type_case = ENCLAVE__FRAME__TYPE_CREDIT;
		frame.credit = size;
		fits = one->out_credited + size <= one->out_heard;
		one->out_credited += lives && fits ? size : 0;
	} else {
		frame.type_case =
			move == MOVE_END ? ENCLAVE__FRAME__TYPE_END : ENCLAVE__FRAME__TYPE_GONE;
		one->peer_ended |= lives;
		one->peer_gone |= lives && move == MOVE_GONE;
	}
	/* After the peer's own `gone`, the strand ends without a word. */
	strand_insist(strands_hear(&frame) == (number && (fits || !lives)) || !is_sure);
}

static inline int make_played_socket(struct played_strand *one)
{
	int theirs;

	strand_insist(!spawn_socket_pair(SOCK_STREAM | SOCK_NONBLOCK, &one->fd, &theirs));
	return theirs;
}

static inline void play_socket(enum strand_move move, struct played_strand *one, size_t size)
{
	static uint8_t bytes[PLAYED_SIZE_MAX];
	ssize_t done;

	if (move == MOVE_WRITE) {
		done = send(one->fd, pattern_from(one->out_written), size, MSG_NOSIGNAL);
		one->out_written += MAX(done, 0);
	} else if (move == MOVE_READ && (done = recv(one->fd, bytes, size, 0)) > 0) {
		strand_insist(!memcmp(bytes, pattern_from(one->in_read), done));
		one->in_read += done;
		strand_insist(one->in_read <= one->in_sent);
	} else if (move == MOVE_SHUT) {
		shutdown(one->fd, SHUT_WR);
	} else if (move == MOVE_CLOSE) {
		closep(&one->fd);
	}
}

static inline void play_move(enum strand_move move, uint64_t number, size_t size)
{
	struct played_strand *one = &played[number];
	Enclave__Frame opening = ENCLAVE__FRAME__INIT;

	opening.strand = number;
	if (move == MOVE_ACCEPT && !one->opened) {
		one->opened = (one->unattached = strand_accept(&opening));
		strand_insist(one->opened == number % 2);
	} else if (move == MOVE_ATTACH && one->unattached) {
		strand_attach(TAKE_PTR(one->unattached), size ? make_played_socket(one) : -1);
	} else if (move == MOVE_OFFER && !played[4].opened) {
		one = &played[played[2].opened ? 4 : 2];
		one->opened = true;
		strand_offer(&opening, make_played_socket(one));
		strand_insist(one == &played[opening.strand]);
	} else if (move >= MOVE_DATA && move <= MOVE_GONE) {
		play_frame(move, number, size);
	} else if (one->fd >= 0) {
		play_socket(move, one, size);
	}
}

static inline void do_nothing_on(_unused_ void *context, _unused_ uint32_t events)
{
}

/* Two bytes make a move. Returns how many bytes have crossed in the direction that had fewer. */
static inline size_t check_strands(const uint8_t *moves, size_t size)
{
	static struct loop_watch always = { .ready = do_nothing_on }; /* so that no turn waits */
	size_t in = 0, out = 0;

	if (!always.events) {
		for (size_t i = 0; i < sizeof(strand_pattern); i++)
			strand_pattern[i] = i % PATTERN_PERIOD;
		strand_insist(!loop_open() && (always.fd = eventfd(1, EFD_CLOEXEC)) >= 0);
		loop_want(&always, EPOLLIN);
	}
	strands_open(false, check_sent_frame);
	for (size_t i = 0; i < PLAYED_STRANDS; i++)
		played[i] = (struct played_strand){ .fd = -1 };
	for (; size >= 2; moves += 2, size -= 2) {
		play_move(moves[0] % STRAND_MOVES, moves[0] / STRAND_MOVES % PLAYED_STRANDS,
		          (size_t)moves[1] * (moves[0] & 0x80 ? 1029 : 1));
		loop_turn();
	}
	for (size_t i = 0; i < PLAYED_STRANDS; i++) {
		play_move(MOVE_ATTACH, i, 0);
		play_move(MOVE_CLOSE, i, 0);
		play_move(MOVE_GONE, i, 0);
		in += played[i].in_read;
		out += played[i].out_heard;
	}
	strand_insist(!strands_count());
	return MIN(in, out);
}

/* As it comes off the wire, for a strand that waits for its socket. */
static inline void check_packed_frame(const uint8_t *data, size_t size)
{
	_cleanup_message_ Enclave__Frame *frame =
		message_unpack(&enclave__frame__descriptor, data, size);
	struct strand *strand;
	bool taken;

	if (!frame)
		return;
	played[1] = (struct played_strand){ .fd = -1 };
	strands_open(false, check_sent_frame);
	strand = strand_accept(&(Enclave__Frame){ .strand = 1 });
	taken = strands_hear(frame);
	strand_insist(!taken || frame->strand > 1 ||
	              (frame->strand && frame->type_case >= ENCLAVE__FRAME__TYPE_DATA));
	strand_attach(strand, -1);
	strand_insist(!strands_count());
}
