/* SPDX-License-Identifier: Apache-2.0 */
/* The test is the host, and the owner of each strand's socket. */
#include "agent/broker/trunk/strands.h"

#include <sys/socket.h>
#include <unistd.h>

#include "agent/broker/proxy/loop.h"
#include "base/spawn.h"
#include "tests/fuzz/strand_invariants.h"
#include "tests/unit/policy/sample.h"

static struct {
	size_t data, credit, ends, gones;
} heard;
static uint8_t zeroes[STRAND_WINDOW];

#define HEAR(number, TYPE, member, ...)                         \
	({                                                      \
		Enclave__Frame frame_ = ENCLAVE__FRAME__INIT;   \
		frame_.strand = (number);                       \
		frame_.type_case = ENCLAVE__FRAME__TYPE_##TYPE; \
		frame_.member = __VA_ARGS__;                    \
		strands_hear(&frame_);                          \
	})
#define HEAR_DATA(number, size) HEAR(number, DATA, data, (ProtobufCBinaryData){ size, zeroes })

static void count(const Enclave__Frame *frame)
{
	heard.data += frame->type_case == ENCLAVE__FRAME__TYPE_DATA ? frame->data.len : 0;
	heard.credit += frame->type_case == ENCLAVE__FRAME__TYPE_CREDIT ? frame->credit : 0;
	heard.ends += frame->type_case == ENCLAVE__FRAME__TYPE_END;
	heard.gones += frame->type_case == ENCLAVE__FRAME__TYPE_GONE;
}

static void begin(void)
{
	cr_assert_eq(loop_open(), 0);
	strands_open(false, count);
}

static struct strand *open_strand(uint64_t number)
{
	return strand_accept(&(Enclave__Frame){ .strand = number });
}

/* Returns the far end of its socket. */
static int attach(struct strand *strand)
{
	int ours, theirs;

	cr_assert_eq(spawn_socket_pair(SOCK_STREAM | SOCK_NONBLOCK, &ours, &theirs), 0);
	strand_attach(strand, theirs);
	return ours;
}

Test(strands, a_peer_cannot_pass_a_limit, .init = begin)
{
	cr_assert(open_strand(1));
	cr_expect(!open_strand(1) && !open_strand(2) && !open_strand(0));
	cr_expect(HEAR_DATA(1, STRAND_WINDOW));
	cr_expect_not(HEAR_DATA(1, 1));
	cr_expect_not(HEAR(1, CREDIT, credit, 1));
	cr_expect_not(HEAR(1, HELLO, hello, 1));
	cr_expect(HEAR(99, END, end, true), "one that is over is ignored");
	for (uint64_t number = 3; open_strand(number); number += 2)
		;
	cr_expect_eq(strands_count(), STRANDS_MAX);
	cr_expect(HEAR(3, END, end, true) && !HEAR_DATA(3, 1));
}

Test(strands, no_more_is_read_than_the_credit, .init = begin)
{
	int fd = attach(open_strand(1));
	size_t written = 0;

	while (heard.data < STRAND_WINDOW) {
		ssize_t size = write(fd, zeroes, STRAND_WINDOW + 5 - MAX(written, 5));

		written += MAX(size, 0);
		loop_turn();
	}
	cr_assert_eq(write(fd, zeroes, 9), 9);
	close(fd);
	loop_turn();
	cr_expect(heard.data == STRAND_WINDOW && !heard.ends);
	cr_assert(HEAR(1, CREDIT, credit, 99));
	while (strands_count())
		loop_turn();
	cr_expect(heard.data == written + 9 && heard.ends == 1 && heard.gones == 1);
}

Test(strands, what_came_before_the_end_is_delivered, .init = begin)
{
	struct strand *strand = open_strand(1);
	size_t total = 0;
	ssize_t size;
	int fd;

	cr_assert(HEAR_DATA(1, STRAND_WINDOW) && HEAR(1, GONE, gone, true));
	for (fd = attach(strand); (size = read(fd, zeroes, sizeof(zeroes)));)
		if (size > 0)
			total += size;
		else
			loop_turn();
	cr_expect(total == STRAND_WINDOW && !strands_count() && !heard.gones);
}

Test(strands, a_side_that_has_ended_still_hears_the_other, .init = begin)
{
	int fd = attach(open_strand(1));

	shutdown(fd, SHUT_WR);
	loop_turn();
	cr_assert(heard.ends == 1 && HEAR_DATA(1, STRAND_WINDOW / 4));
	cr_expect_eq(read(fd, zeroes, sizeof(zeroes)), (ssize_t)heard.credit);
	cr_expect(heard.credit == STRAND_WINDOW / 4 && strands_count());
	close(fd);
	loop_turn();
	cr_expect(heard.gones == 1 && !strands_count());
}

Test(strands, no_order_of_frames_mixes_up_bytes_or_passes_a_window)
{
	unsigned int seed = 9;
	size_t both_ways = 0;

	for (int i = 0; i < 300; i++) {
		uint8_t moves[200];

		for (size_t j = 0; j < sizeof(moves); j++)
			moves[j] = (uint8_t)rand_r(&seed);
		both_ways += check_strands(moves, sizeof(moves)) > 0;
	}
	cr_expect_gt(both_ways, 10);
}
