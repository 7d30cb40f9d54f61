/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/keys/sessions.h"

#include <criterion/criterion.h>

#include "base/clock.h"
#include "base/message.h"
#include "tests/unit/timeout.h"

#define SNP ATTEST__PLATFORM__PLATFORM_SNP

TestSuite(key_sessions, .timeout = TEST_TIMEOUT_S);

static struct key_sessions table;

Test(key_sessions, a_challenge_is_good_once_and_for_a_time)
{
	struct key_challenge one = *key_sessions_challenge(&table, SNP, 100), taken;
	struct key_challenge other = *key_sessions_challenge(&table, SNP, 100);

	cr_assert_str_neq(one.nonce, other.nonce);
	cr_assert_not(key_sessions_take_challenge(&table, "", 0, &taken));
	cr_assert_null(key_sessions_find(&table, one.cookie, "", 0));
	cr_assert(key_sessions_take_challenge(&table, one.cookie, 99, &taken));
	cr_assert_str_eq(taken.nonce, one.nonce);
	cr_assert_not(key_sessions_take_challenge(&table, one.cookie, 99, &taken));
	cr_assert_not(key_sessions_take_challenge(&table, other.cookie, 100, &taken));
}

Test(key_sessions, a_flood_of_challenges_ends_no_session)
{
	struct key_challenge first = *key_sessions_challenge(&table, SNP, 100), taken;
	const struct key_session *session =
		key_sessions_admit(&table, &first, message_bytes("{}"), 0, 1);

	for (int i = 0; i < KEY_CHALLENGES_MAX; i++)
		key_sessions_challenge(&table, SNP, 100);
	cr_assert_not(key_sessions_take_challenge(&table, first.cookie, 0, &taken));
	cr_assert_eq(key_sessions_find(&table, first.cookie, "", NS_PER_MS - 1), session);
	cr_assert_eq(key_sessions_find(&table, "", session->token, 0), session);
	cr_assert_null(key_sessions_find(&table, "", "", 0));
	cr_assert_null(key_sessions_find(&table, first.cookie, "", NS_PER_MS));
	for (int i = 0; i < KEY_SESSIONS_MAX; i++)
		key_sessions_admit(&table, key_sessions_challenge(&table, SNP, 100),
		                   message_bytes("{}"), 0, 1);
	cr_assert_null(key_sessions_find(&table, first.cookie, "", 0));
	key_sessions_clear(&table);
}

static int calls_allowed(const char *peer, uint64_t second)
{
	int count = 0;

	while (key_sessions_may_call(&table, message_bytes(peer), 60, second * NS_PER_SECOND))
		count++;
	return count;
}

Test(key_sessions, each_peer_has_a_rate_and_so_have_all)
{
	cr_assert_eq(calls_allowed("a", 0), 60);
	cr_assert_eq(calls_allowed("b", 0) + calls_allowed("c", 0) + calls_allowed("d", 0), 180);
	cr_assert_eq(calls_allowed("e", 0), 0);
	cr_assert_eq(calls_allowed("a", 2), 2);
	cr_assert_eq(calls_allowed("a", 1000), 60);
}
