/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/identity/name.h"

#include "base/text.h"
#include "policy-compiler/values.h"
#include "tests/unit/policy/sample.h"

static void random_name(uint64_t *seed, struct buffer *out)
{
	static const char *const pieces[] = { ".", "_", "/", "_2F", "task", "/task/",
		                              "é", "A", "%", " ",   "-" };

	buffer_append(out, "", 0);
	for (uint32_t left = sample_random(seed, 4); left; left--)
		buffer_printf(out, "%s", SAMPLE_PICK(seed, pieces));
}

static void expect_pair(char **path, const char *word, const char *name)
{
	_cleanup_buffer_ struct buffer decoded = {};
	const char *segment;

	if (!*name)
		return;
	cr_assert_str_eq(strsep(path, "/"), word);
	segment = strsep(path, "/");
	cr_assert(strcmp(segment, ".") && strcmp(segment, ".."));
	cr_assert_not(segment[strspn(segment, LOWER_CASE DIGITS "ABCDEFGHIJKLMNOPQRSTUVWXYZ._-")]);
	for (const char *at = segment; *at; at += *at == '_' ? 3 : 1)
		buffer_printf(&decoded, "%c",
		              *at == '_' ? (int)strtol((char[]){ at[1], at[2], 0 }, NULL, 16)
		                         : *at);
	cr_assert_str_eq(decoded.data, name);
}

Test(spiffe_id, is_well_formed_and_gives_the_names_back)
{
	for (uint64_t seed = 1, round = 0; round < 3000; round++) {
		_cleanup_buffer_ struct buffer tenant = {}, task = {};
		_cleanup_free_ char *id = NULL;
		char *path;

		random_name(&seed, &tenant);
		random_name(&seed, &task);
		id = spiffe_id_of("a.example", tenant.data, task.data, "box");
		cr_assert(text_starts_with(id, "spiffe://a.example/"));
		path = id + strlen("spiffe://a.example/");
		expect_pair(&path, "tenant", tenant.data);
		expect_pair(&path, "task", task.data);
		expect_pair(&path, "sandbox", "box");
		cr_assert_null(path);
	}
}
