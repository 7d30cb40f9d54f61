/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/token/macaroon.h"

#include <openssl/hmac.h>

#include "base/alloc.h"
#include "tests/unit/token/fixture.h"

#define CAVEATS "sandbox box", "task t", "expires 1000", "only tool a"

static bool verifies(const char *text, size_t size)
{
	_cleanup_token_ struct token *token = NULL;

	return token_open(text, size, sample_key, &token, NULL) == 0;
}

Test(macaroon, its_hmac_is_openssls)
{
	uint8_t bytes[300], ours[MACAROON_DIGEST_SIZE], theirs[MACAROON_DIGEST_SIZE];
	uint64_t seed = 1;

	for (size_t size = 0; size < 200; size++) {
		for (size_t i = 0; i < sizeof(bytes); i++)
			bytes[i] = sample_random(&seed, 256);
		macaroon_hmac(bytes, size % 65, bytes + 65, size, ours);
		HMAC(EVP_sha256(), bytes, (int)(size % 65), bytes + 65, size, theirs, NULL);
		cr_assert_arr_eq(ours, theirs, sizeof(ours));
	}
}

/* The alphabet's characters differ in other bits than the values that they stand for. */
Test(macaroon, no_changed_character_cut_or_other_key_verifies)
{
	_cleanup_free_ char *text = token_mint(sample_key, LIST(CAVEATS));
	_cleanup_free_ char *foreign = token_mint((uint8_t[TOKEN_KEY_SIZE]){}, LIST(CAVEATS));
	size_t size = strlen(text), passed = 0;

	for (size_t at = 0; at < size; at++) {
		char right = text[at];

		for (int byte = 0; byte < 256; byte++) {
			text[at] = (char)byte;
			passed += verifies(text, size);
		}
		text[at] = right;
		cr_assert_not(verifies(text, at));
	}
	cr_assert_eq(passed, size, "only the right character passes in each place");
	cr_assert_not(verifies(foreign, strlen(foreign)));
}

/* Every list of up to five of its four caveats: removals, repeats and all orders. */
Test(macaroon, no_other_list_of_caveats_verifies)
{
	static const char *const caveats[] = { CAVEATS };
	_cleanup_(macaroon_free) struct macaroon genuine = {};
	size_t passed = 0;

	macaroon_begin(&genuine, sample_key, TOKEN_KEY_SIZE, "id");
	for (size_t i = 0; i < ARRAY_SIZE(caveats); i++)
		macaroon_add(&genuine, caveats[i]);
	for (size_t count = 0; count <= 5; count++) {
		for (size_t choice = 0; choice < (size_t)1 << 2 * count; choice++) {
			_cleanup_buffer_ struct buffer text = {};
			struct macaroon forged = genuine;
			char *list[5];

			for (size_t i = 0; i < count; i++)
				list[i] = (char *)caveats[choice >> 2 * i & 3];
			forged.caveats = (struct strings){ list, count };
			buffer_printf(&text, TOKEN_PREFIX);
			macaroon_write(&forged, &text);
			passed += verifies(text.data, text.size);
		}
	}
	cr_assert_eq(passed, 1);
}

Test(macaroon, narrowing_stops_where_reading_would)
{
	for (int width = 1; width <= 1000; width *= 10) {
		_cleanup_token_ struct token *token =
			opened(token_mint(sample_key, LIST("task t")));
		_cleanup_free_ char *caveat = xasprintf("nonce %0*d", width, 0);
		size_t count = 1;

		for (char *text; token_narrow(token, LIST(caveat), &text, NULL) == 0; count++) {
			token_free(token);
			token = opened(text);
		}
		cr_assert(width < 100 ? count == MACAROON_CAVEATS_MAX
		                      : count < MACAROON_CAVEATS_MAX);
	}
}
