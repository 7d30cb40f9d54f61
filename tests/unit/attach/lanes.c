/* SPDX-License-Identifier: Apache-2.0 */
#include <criterion/criterion.h>

#include "tests/fuzz/lanes_invariants.h"

static unsigned int closes, last_status;

static void note_close(_unused_ struct lanes *lanes, _unused_ unsigned int lane,
                       unsigned int status)
{
	closes++;
	last_status = status;
}

/* What the host makes of that frame from init, with lane 0 open. */
static int judge(struct lane_frame frame)
{
	static struct lanes host;
	int line[2], r;

	cr_assert_eq(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, line), 0);
	lanes_init(&host, line[0], true, note_close);
	lanes_open(&host, 0, (const int[]){ -1, -1, -1, -1, -1 });
	cr_assert_eq(write(line[1], &frame, sizeof(frame)), sizeof(frame));
	cr_assert_eq(write(line[1], "x", 1), 1);
	r = lanes_serve(&host);
	lanes_free(&host);
	close(line[1]);
	return r;
}

Test(lanes, init_may_give_only_output_and_a_status)
{
	static const struct lane_frame bad[] = {
		{ LANE_OPEN, 1, 0, 0 },
		{ LANE_CLOSE, 1, 0, 0 },
		{ LANE_CLOSE, 0, 0, 256 },
		{ LANE_CLOSE, LANES, 0, 0 },
		{ LANE_DATA, 0, LANE_INPUT, 1 },
		{ LANE_DATA, 0, LANE_CONTROL, 1 },
		{ LANE_DATA, 0, LANE_STREAMS, 1 },
		{ LANE_DATA, 0, LANE_OUTPUT, LANE_CHUNK + 1 },
		{ LANE_TAKEN, 0, LANE_INPUT, 0 },
		{ 0, 0, 0, 0 },
	};

	for (size_t i = 0; i < ARRAY_SIZE(bad); i++)
		cr_expect_eq(judge(bad[i]), -EBADMSG, "frame %zu", i);
	cr_expect_eq(closes, 0);
	cr_expect_eq(judge((struct lane_frame){ LANE_DATA, 0, LANE_OUTPUT, 1 }), 0);
	cr_expect_eq(judge((struct lane_frame){ LANE_CLOSE, 0, 0, 7 }), 0);
	cr_expect(closes == 1 && last_status == 7);
}

Test(lanes, random_frames_leave_the_host_within_its_bounds)
{
	for (unsigned int seed = 0; seed < 500; seed++) {
		_cleanup_buffer_ struct buffer bytes = {};
		unsigned int state = seed;

		for (int i = 0; i < 12; i++) {
			struct lane_frame frame = { LANE_CLOSE + rand_r(&state) % 5,
				                    rand_r(&state) % 2, rand_r(&state) % 3,
				                    rand_r(&state) % 200 };

			buffer_append(&bytes, &frame, sizeof(frame));
			for (uint32_t j = 0; frame.type == LANE_DATA && j < frame.value; j++)
				buffer_append(&bytes, "x", 1);
		}
		cr_assert(lanes_survive((uint8_t *)bytes.data, bytes.size, 1 + seed % 40),
		          "seed %u", seed);
	}
}
