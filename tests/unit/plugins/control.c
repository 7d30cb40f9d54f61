/* SPDX-License-Identifier: Apache-2.0 */
#include <criterion/criterion.h>
#include <string.h>
#include <sys/socket.h>

#include "base/cleanup.h"
#include "plugins/oci/control.h"

#define MESSAGE(...) ((struct init_message){ INIT_PROTOCOL_VERSION, __VA_ARGS__ })
#define STARTED MESSAGE(INIT_STARTED, 0, 0)

static struct control control;
static struct error err;
static int init_end = -1;

static void connect_anew(void)
{
	int pair[2];

	if (init_end >= 0) {
		close(init_end);
		close(control.fd);
	}
	cr_assert_eq(socketpair(AF_UNIX, SOCK_STREAM, 0, pair), 0);
	control = (struct control){ .fd = pair[0] };
	init_end = pair[1];
}

static int hear(struct init_message message)
{
	cr_assert_eq(write(init_end, &message, sizeof(message)), sizeof(message));
	return control_receive_status(&control, &err);
}

TestSuite(plugin_control, .init = connect_anew);

Test(plugin_control, a_status_may_come_a_byte_at_a_time)
{
	const struct init_message said[] = { STARTED, MESSAGE(INIT_EXITED, 42, 0) };

	for (size_t i = 0; i < sizeof(said); i++) {
		cr_assert_eq(control_receive_status(&control, &err), -EAGAIN);
		cr_assert_eq(write(init_end, (const char *)said + i, 1), 1);
	}
	cr_assert_eq(control_receive_status(&control, &err), 42);
}

Test(plugin_control, a_failure_names_its_step_and_cannot_pose_as_waiting)
{
	cr_assert_eq(hear(MESSAGE(INIT_FAILED, INIT_STEP_DIRECTORY, EAGAIN)), -EIO);
	cr_assert(strstr(err.message, "working directory") &&
	          strstr(err.message, strerror(EAGAIN)));
}

Test(plugin_control, what_init_would_never_say_is_an_error)
{
	const struct init_message bad[] = {
		STARTED,
		MESSAGE(INIT_EXITED, 256, 0),
		MESSAGE(INIT_FAILED, INIT_STEP_COUNT, 0),
		MESSAGE(INIT_SIGNAL, 9, 0),
		{ INIT_PROTOCOL_VERSION + 1, INIT_EXITED, 0, 0 },
	};

	cr_assert_eq(hear(MESSAGE(INIT_EXITED, 0, 0)), -EPROTO, "a status before the start");
	for (size_t i = 0; i < ARRAY_SIZE(bad); i++) {
		connect_anew();
		cr_assert_eq(hear(STARTED), -EAGAIN);
		cr_assert_eq(hear(bad[i]), -EPROTO, "message %zu", i);
	}
}

Test(plugin_control, silence_is_told_from_a_status)
{
	cr_assert_eq(hear(STARTED), -EAGAIN);
	closep(&init_end);
	cr_assert_eq(control_receive_status(&control, &err), -EPIPE);
	cr_assert_eq(control_send(&control, INIT_SIGNAL, 2, 0), -EPIPE);
}

Test(plugin_control, sending_never_blocks_on_an_init_that_does_not_read)
{
	int r = 0;

	for (int i = 0; !r && i < 1000000; i++)
		r = control_send(&control, INIT_RESIZE, 24, 80);
	cr_assert_eq(r, -EAGAIN);
}
