/* SPDX-License-Identifier: Apache-2.0 */
#include <criterion/criterion.h>
#include <string.h>
#include <sys/stat.h>

#include "agent/attach/backlog.h"
#include "agent/attach/ended.h"
#include "agent/run/detach_keys.h"
#include "base/alloc.h"
#include "base/file.h"
#include "base/message.h"
#include "tests/unit/scratch.h"

Test(detach_keys, they_are_read_in_any_case_and_nonsense_is_refused)
{
	static const char *const bad[] = { "",   ",",      "a,",    "ctrl-",
		                           "ab", "ctrl-1", "a, b ", "a,b,c,d,e,f,g,h,i" };
	struct detach_keys keys;

	cr_assert_eq(detach_keys_parse("Ctrl-A,D,ctrl-]", &keys, NULL), 0);
	cr_expect(keys.count == 3 && !memcmp(keys.keys, "\001D\035", 3));
	cr_assert_eq(detach_keys_parse("None", &keys, NULL), 0);
	cr_expect_eq(keys.count, 0);
	for (size_t i = 0; i < ARRAY_SIZE(bad); i++)
		cr_expect_eq(detach_keys_parse(bad[i], &keys, NULL), -EINVAL, "'%s'", bad[i]);
}

Test(detach_keys, all_before_the_sequence_is_passed_on_however_it_is_cut)
{
	for (unsigned int seed = 0; seed < 2000; seed++) {
		_cleanup_buffer_ struct buffer passed = {};
		unsigned int state = seed;
		struct detach_keys keys = { .count = 1 + rand_r(&state) % DETACH_KEYS_MAX };
		const char *first;
		bool found = false;
		char typed[24];

		for (size_t i = 0; i < keys.count; i++)
			keys.keys[i] = (char)('a' + rand_r(&state) % 2);
		for (size_t i = 0; i < sizeof(typed); i++)
			typed[i] = (char)('a' + rand_r(&state) % 2);
		for (size_t at = 0, size = 1 + seed % 4; at < sizeof(typed) && !found; at += size)
			found = detach_keys_sift(&keys, typed + at, size, &passed);
		detach_keys_release(&keys, &passed);
		first = memmem(typed, sizeof(typed), keys.keys, keys.count);
		cr_assert_eq(found, first != NULL, "seed %u", seed);
		cr_assert_eq(passed.size, first ? (size_t)(first - typed) : sizeof(typed));
		cr_assert(!memcmp(passed.data ?: "", typed, passed.size));
	}
}

Test(backlog, it_keeps_the_newest_notices_whole)
{
	_cleanup_(backlog_free) struct backlog backlog = {};

	for (int i = 0; i < 20000; i++)
		backlog_add_notice(&backlog, "an older one");
	backlog_add_notice(&backlog, "the last\n");
	cr_expect_leq(backlog.notices.size, BACKLOG_NOTICES_MAX);
	cr_expect(!strncmp(backlog.notices.data, "an older one\n", 13));
	cr_expect_str_eq(backlog.notices.data + backlog.notices.size - 13, "one\nthe last\n");
}

static void remember(uid_t owner, int number)
{
	_cleanup_free_ char *id = xasprintf("%012x", number);
	Corpoclaw__RunEnded ended = CORPOCLAW__RUN_ENDED__INIT;
	Corpoclaw__EndedRun run = CORPOCLAW__ENDED_RUN__INIT;

	run.sandbox = id;
	run.owner_uid = owner;
	run.ended = &ended;
	cr_assert_eq(ended_write(scratch, &run), 0);
}

Test(ended, one_user_pushes_out_only_their_own_and_a_day_is_the_limit, .init = scratch_enter,
     .fini = scratch_remove)
{
	const struct timespec long_ago[2] = { { .tv_sec = 1 }, { .tv_sec = 1 } };
	_cleanup_message_ Corpoclaw__EndedRun *run = NULL;
	const char *path = "ended/1000-000000000abc";

	remember(1000, 0xabc);
	for (int i = 0; i < ENDED_KEPT_EACH + 6; i++)
		remember(1001, i);
	cr_expect_eq(ended_find(scratch, 1001, "0", &run), ENDED_KEPT_EACH);
	cr_expect_eq(ended_find(scratch, 0, "0", &run), ENDED_KEPT_EACH + 1);
	cr_assert_eq(ended_find(scratch, 1000, "0", &run), 1);
	cr_expect_str_eq(run->sandbox, "000000000abc");

	cr_assert_eq(utimensat(AT_FDCWD, path, long_ago, 0), 0);
	cr_expect_eq(ended_find(scratch, 1000, "0", &run), 0);
	ended_prune(scratch);
	cr_expect_eq(access(path, F_OK), -1);
}
