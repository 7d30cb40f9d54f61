/* SPDX-License-Identifier: Apache-2.0 */
/* The supervisor's sweep of quiet flows, run in a time namespace whose clock is far ahead. */
#include <sched.h>
#include <sys/wait.h>

#include "agent/enforce/flows.h"
#include "base/file.h"
#include "tests/unit/filter/named.h"

#define A_DAY 86400

static void ignore(void *context _unused_, const struct kernel_report *report _unused_)
{
}

static void sweep_a_day_later(struct box *box)
{
	int status;
	pid_t child;

	cr_assert_eq(unshare(CLONE_NEWTIME), 0);
	cr_assert_eq(file_printf(AT_FDCWD, "/proc/self/timens_offsets", "monotonic %d 0", A_DAY),
	             0);
	child = fork();
	if (child == 0) {
		flows_sweep(box->enforcer, false, ignore, NULL);
		_exit(EXIT_SUCCESS);
	}
	cr_assert(waitpid(child, &status, 0) == child && status == 0);
}

FILTER_TEST(an_idle_connection_outlasts_the_sweep)
{
	struct box *box = NAMED_BOX("kill");
	struct conversation *idle = CONNECT(box), *unused = CONNECT(box);

	EXPECT(client_says(idle, GOOD), "pass open");
	EXPECT(server_says(idle, server_hello()), "pass");
	EXPECT(client_says(idle, KEY_EXCHANGE), "pass");
	EXPECT(knock(TCP_TO(box, SERVER, 443)), "pass"); /* never answered */
	cr_assert_eq(box_count(box, OWN_FLOWS), 3);

	sweep_a_day_later(box);

	cr_expect_eq(box_count(box, OWN_FLOWS), 2);
	EXPECT(server_says(idle, filler(100)), "pass");
	EXPECT(client_says(idle, filler(100)), "pass");
	EXPECT(client_says(unused, GOOD), "pass open");
}
