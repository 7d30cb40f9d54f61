/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/daemon/config.h"

#include <criterion/criterion.h>
#include <string.h>

static const char sample[] = "version: 1\ndns: 192.0.2.53:5353\ngroup: staff\nidle: "
			     "2m\nspare_slots: 4\nsandboxes_per_user: 7\n";

static int parse(const char *text, size_t size, struct config *config, struct error *err)
{
	_cleanup_buffer_ struct buffer buffer = {};

	buffer_append(&buffer, text, size);
	return config_parse("a.yaml", &buffer, config, err);
}

Test(config, reads_each_setting_however_the_file_was_saved)
{
	static const char *const spellings[] = {
		sample,
		"\xef\xbb\xbfversion: 1\r\n\r\ndns: '192.0.2.53:5353'\r\ngroup: staff \r\nidle: "
		"120s\r\nspare_slots: \"4\"\r\nsandboxes_per_user: 7",
	};

	for (size_t i = 0; i < ARRAY_SIZE(spellings); i++) {
		_cleanup_(config_free) struct config config = {};
		struct error err;

		cr_assert_eq(parse(spellings[i], strlen(spellings[i]), &config, &err), 0, "%s",
		             err.message);
		cr_assert_str_eq(config.dns, "192.0.2.53:5353");
		cr_assert_str_eq(config.group, "staff");
		cr_assert(config.idle_ms == 120000 && config.spare_slots == 4 &&
		          config.sandboxes_per_user == 7);
	}
}

Test(config, names_the_place_and_the_cause)
{
	static const char *const cases[][2] = {
		{ "idle: 1s", "a.yaml:1:1: 'version' is missing" },
		{ "version: 2", "a.yaml:1:10: this agent reads version 1" },
		{ "version: 1\nspare_slots: -1", "a.yaml:2:14: '-1' is not a whole number" },
		{ "version: 1\nspare_slots: 65", "from 0 to 64" },
		{ "version: 1\ndns: dns.example", "a.yaml:2:6: " },
		{ "version: 1\ngroup: a\ngroup: b", "a.yaml:3:1: " },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		_cleanup_(config_free) struct config config = {};
		struct error err;

		cr_assert_lt(parse(cases[i][0], strlen(cases[i][0]), &config, &err), 0);
		cr_assert(strstr(err.message, cases[i][1]), "%s", err.message);
	}
}

Test(config, a_mutated_file_is_in_range_or_refused_with_a_place)
{
	unsigned int seed = 1;

	for (int round = 0; round < 2000; round++) {
		_cleanup_(config_free) struct config config = {};
		char text[sizeof(sample)];
		struct error err;

		memcpy(text, sample, sizeof(text));
		for (int changes = 1 + round % 3; changes; changes--)
			text[rand_r(&seed) % (sizeof(text) - 1)] = (char)rand_r(&seed);
		if (parse(text, sizeof(text) - 1, &config, &err) < 0)
			cr_assert(!strncmp(err.message, "a.yaml:", 7), "%s", err.message);
		else
			cr_assert(config.idle_ms && config.spare_slots <= 64);
	}
}
