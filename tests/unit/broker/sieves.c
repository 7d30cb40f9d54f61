/* SPDX-License-Identifier: Apache-2.0 */
#include <criterion/criterion.h>

#include "evidence/base64.h"
#include "tests/fuzz/sieve_invariants.h"
#include "tests/unit/broker/dice.h"
#include "tests/unit/timeout.h"

#define SECRET "sk/live+0123\"456?789~~~abcdef"

TestSuite(sieves, .timeout = TEST_TIMEOUT_S);

static const char *const pieces[] = { "ab", "ab", "c", "a", "b", "cab", "\n", "x" };

Test(sieves, a_stream_is_masked_as_the_whole_is_however_it_is_cut)
{
	unsigned int seed = 4;

	for (int i = 0; i < 5000; i++) {
		_cleanup_buffer_ struct buffer text = {};
		const char *fault;

		DICE_TEXT(&seed, 30, pieces, &text);
		fault = sieve_fault(text.data, text.size, 1 + i % 11);
		cr_assert_null(fault, "%s by %d: %s", text.data, 1 + i % 11, fault);
	}
}

Test(sieves, what_is_held_back_does_not_tell_a_good_guess_from_a_bad_one)
{
	static const char *const guesses[] = { "is sk/live+01", "is sk/live+02", "is zzzzzzzzzz" };
	static struct needles needles;

	needles_add_forms(&needles, SECRET, strlen(SECRET), 0);
	for (size_t i = 0; i < ARRAY_SIZE(guesses); i++) {
		_cleanup_buffer_ struct buffer data = {};
		struct sieve sieve = {};

		buffer_printf(&data, "%s", guesses[i]);
		sieve_pass(&sieve, &needles, &data, false);
		cr_expect_str_eq(data.data, "is ");
		buffer_free(&sieve.held);
	}
}

Test(sieves, a_secret_is_known_in_its_usual_encodings)
{
	static const char *const forms[] = {
		"sk%2Flive%2B0123%22456%3F789~~~abcdef",
		"sk%2flive%2b0123%22456%3f789~~~abcdef",
		"sk/live%2B0123%22456%3F789~~~abcdef",
		"sk/live+0123\\\"456?789~~~abcdef",
		"sk\\/live+0123\\\"456?789~~~abcdef",
		"736b2f6c6976652b30313233223435363f3738397e7e7e616263646566",
	};
	static struct needles needles;

	needles_add_forms(&needles, SECRET, strlen(SECRET), 7);
	for (size_t i = 0; i < ARRAY_SIZE(forms); i++) {
		const struct needle *found = needles_find(&needles, forms[i], strlen(forms[i]));

		cr_expect(found && found->label == 7 && found->size == strlen(forms[i]), "%s",
		          forms[i]);
		cr_expect_null(needles_find(&needles, forms[i], strlen(forms[i]) - 1));
	}
	for (int i = 0; i < 6; i++) {
		_cleanup_buffer_ struct buffer plain = {}, coded = {};

		buffer_printf(&plain, "%.*s" SECRET "!!", i % 3, "::");
		base64_encode(&coded, plain.data, plain.size);
		for (char *at = coded.data; i >= 3 && (at = strpbrk(at, "+/")); at++)
			*at = *at == '+' ? '-' : '_';
		cr_expect(needles_mask(&needles, coded.data, coded.size), "%s", coded.data);
		cr_expect_geq(strspn(coded.data + 3, "*"), strlen(SECRET) * 4 / 3 - 3, "%s",
		              coded.data);
	}
}

static void add_frame(struct buffer *out, uint8_t first, bool masked, unsigned int *seed)
{
	const uint8_t key[] = { 1, 2, dice_below(seed, 256), 4 };
	_cleanup_buffer_ struct buffer text = {};

	DICE_TEXT(seed, first & 8 || dice_below(seed, 4) ? 6 : 150, pieces, &text);
	buffer_append(out, (uint8_t[]){ first, masked << 7 | MIN(text.size, 126) }, 2);
	if (text.size >= 126)
		buffer_append(out, (uint8_t[]){ text.size >> 8, text.size }, 2);
	buffer_append(out, key, masked ? sizeof(key) : 0);
	for (size_t i = 0; i < text.size; i++)
		*(uint8_t *)buffer_extend(out, 1) = text.data[i] ^ (masked ? key[i % 4] : 0);
}

Test(sieves, websocket_messages_are_masked_across_fragments_and_pings)
{
	unsigned int seed = 5;

	for (int i = 0; i < 1000; i++) {
		_cleanup_(websocket_clear) struct websocket socket = { .from_client = i % 2 };
		_cleanup_buffer_ struct buffer frames = {}, out = {};
		uint8_t opcode = 1;

		for (int j = 0; j < 6; j++) {
			bool final = j == 5 || !dice_below(&seed, 3);

			add_frame(&frames, final << 7 | opcode, i % 2, &seed);
			opcode = final ? 1 + j % 2 : 0;
			if (!dice_below(&seed, 3))
				add_frame(&frames, 0x89, i % 2, &seed);
		}
		cr_assert_null(frames_fault(frames.data, frames.size, i % 2, 1 + i % 13),
		               "round %d", i);
		cr_assert_null(websocket_pass(&socket, sieve_needles(), &frames, &out));
		cr_assert_eq(frames.size, 0);
	}
}

Test(sieves, a_frame_that_could_hide_something_is_refused)
{
	static const char cases[][11] = {
		"\xc1\x01x",          /* compressed */
		"\x81\x81keys",       /* masked, from a server */
		"\x80\x01x",          /* continues nothing */
		"\x01\x01x\x01\x01x", /* begins twice */
		"\x83\x01x",
		"\x8b\x01x",
		"\x09\x01x",
		"\x89\x7e\x01\x01",
		"\x82\x7f\xff\xff\xff\xff\xff\xff\xff\xff",
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		_cleanup_(websocket_clear) struct websocket socket = {};
		_cleanup_buffer_ struct buffer in = {}, out = {};

		buffer_append(&in, cases[i], strlen(cases[i]));
		cr_expect(websocket_pass(&socket, sieve_needles(), &in, &out), "case %zu", i);
	}
}
