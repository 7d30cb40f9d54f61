/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/api/channel.h"

#include <criterion/criterion.h>
#include <fcntl.h>
#include <string.h>
#include <sys/socket.h>

#include "base/alloc.h"
#include "schemas/api.pb-c.h"

static struct channel near = CHANNEL_INIT, far = CHANNEL_INIT;

static void connect_pair(void)
{
	int ends[2];

	cr_assert_eq(socketpair(AF_UNIX, SOCK_STREAM, 0, ends), 0);
	near.fd = ends[0];
	far.fd = ends[1];
}

static void close_pair(void)
{
	channel_close(&near);
	channel_close(&far);
}

TestSuite(channel, .init = connect_pair, .fini = close_pair);

static void send_text(size_t length, const int *fd)
{
	_cleanup_free_ char *text = memset(xcalloc(1, length + 1), 'x', length);
	Corpoclaw__Notice notice = CORPOCLAW__NOTICE__INIT;

	notice.text = text;
	cr_assert_eq(channel_send_fds(&near, &notice.base, fd, fd ? 1 : 0), 0);
}

static int receive(Corpoclaw__Notice **notice)
{
	return channel_receive(&far, &corpoclaw__notice__descriptor, 0, (void *)notice);
}

Test(channel, messages_of_any_size_arrive_in_order_with_their_descriptor)
{
	unsigned int seed = 7;

	for (int round = 0; round < 40; round++) {
		size_t lengths[5], carrier = rand_r(&seed) % ARRAY_SIZE(lengths);

		for (size_t i = 0; i < ARRAY_SIZE(lengths); i++) {
			lengths[i] = rand_r(&seed) % (1u << rand_r(&seed) % 20);
			send_text(lengths[i],
			          i == carrier ? &(int){ open("/dev/null", O_RDONLY) } : NULL);
		}
		for (size_t i = 0; i < ARRAY_SIZE(lengths); i++) {
			_cleanup_message_ Corpoclaw__Notice *notice = NULL;
			_cleanup_close_ int fd = -1;

			while (receive(&notice) == -EAGAIN)
				channel_flush(&near, 0);
			fd = channel_take_fd(&far, 0);
			cr_assert_eq(strlen(notice->text), lengths[i]);
			cr_assert_eq(fd >= 0, i == carrier);
		}
	}
}

Test(channel, reads_nothing_past_its_message)
{
	_cleanup_message_ Corpoclaw__Notice *notice = NULL;
	char rest[8];

	send_text(3, NULL);
	cr_assert_eq(write(near.fd, "rest", 4), 4);
	cr_assert_eq(receive(&notice), 0);
	cr_assert_eq(read(far.fd, rest, sizeof(rest)), 4);
}

Test(channel, refuses_a_length_past_the_limit_before_any_of_it_comes)
{
	Corpoclaw__Notice *notice;

	cr_assert_eq(write(near.fd, "\x05\x00\x00\x01", 4), 4);
	cr_assert_eq(receive(&notice), -EMSGSIZE);
}

Test(channel, tells_a_pause_from_the_end)
{
	Corpoclaw__Notice *notice;

	cr_assert_eq(write(near.fd, "\0\0\0\x09part", 8), 8);
	cr_assert_eq(receive(&notice), -EAGAIN);
	channel_close(&near);
	cr_assert_eq(receive(&notice), -EPIPE);
}

Test(channel, one_that_reads_ahead_gives_each_message_once_and_tells_of_the_next)
{
	size_t lengths[200], early = 0;
	unsigned int seed = 8;

	far.reads_ahead = true;
	for (size_t i = 0; i < ARRAY_SIZE(lengths); i++)
		send_text(lengths[i] = rand_r(&seed) % (1u << rand_r(&seed) % 20), NULL);
	for (size_t i = 0; i < ARRAY_SIZE(lengths); i++) {
		_cleanup_message_ Corpoclaw__Notice *notice = NULL;
		bool promised = channel_has_message(&far);

		while (receive(&notice) == -EAGAIN) {
			cr_assert_not(promised);
			channel_flush(&near, 0);
		}
		cr_assert_eq(strlen(notice->text), lengths[i]);
		early += promised;
	}
	cr_assert_gt(early, ARRAY_SIZE(lengths) / 2);
	cr_assert_not(channel_has_message(&far));
}

/* Request.run, whose terminal has an unknown field with its number spelled in two bytes. */
static int receive_with_unknown_field(uint8_t number)
{
	const uint8_t bytes[] = { 0, 0, 0, 7, 0x12, 5, 0x5a, 3, 0x80 | number << 3, 0, 1 };
	_cleanup_message_ Corpoclaw__Request *request = NULL;
	int r;

	cr_assert_eq(write(near.fd, bytes, sizeof(bytes)), (ssize_t)sizeof(bytes));
	r = channel_receive(&far, &corpoclaw__request__descriptor, 0, (void *)&request);
	if (request)
		message_free(message_copy(&request->base));
	return r;
}

Test(channel, a_field_numbered_zero_is_refused_at_any_depth)
{
	cr_assert_geq(receive_with_unknown_field(15), 0);
	cr_assert_eq(receive_with_unknown_field(0), -EBADMSG);
}
