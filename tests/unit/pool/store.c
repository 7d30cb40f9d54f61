/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/pool/store.h"

#include <criterion/criterion.h>
#include <string.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/text.h"
#include "tests/unit/scratch.h"

#define ONE "{\"template\": \"a\", \"tenant\": \"t\", \"size\": 2}"

TestSuite(pool_store, .init = scratch_enter, .fini = scratch_remove);

static void list(void *out, const struct pool_setting *setting)
{
	buffer_printf(out, "%s %s %u;", setting->template, setting->tenant, setting->size);
}

static int read_text(const char *text, struct buffer *listed, struct error *err)
{
	_cleanup_close_ int dir = open(scratch, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

	cr_assert_eq(file_replace(dir, POOLS_FILE, text, strlen(text), 0600, false), 0);
	return pool_store_read(scratch, list, listed, err);
}

Test(pool_store, reads_what_it_wrote)
{
	const struct pool_setting settings[] = { { "a", "zo\xc3\xab \"\\", POOL_SIZE_MAX },
		                                 { "a", "t", 0 } };
	_cleanup_buffer_ struct buffer listed = {};

	cr_assert(pool_store_read(scratch, list, &listed, NULL) == 0 && !listed.size);
	cr_assert_eq(pool_store_write(scratch, settings, ARRAY_SIZE(settings), NULL), 0);
	cr_assert_eq(pool_store_read(scratch, list, &listed, NULL), 0);
	cr_assert_str_eq(listed.data, "a zo\xc3\xab \"\\ 256;a t 0;");
}

Test(pool_store, reads_a_file_that_an_editor_saved)
{
	_cleanup_buffer_ struct buffer listed = {};

	cr_assert_eq(read_text(BYTE_ORDER_MARK "{\"version\": 1,\r\n\r\n\"pools\": [" ONE "]}\r\n",
	                       &listed, NULL),
	             0);
	cr_assert_str_eq(listed.data, "a t 2;");
}

Test(pool_store, a_fault_is_named_and_gives_no_pool)
{
	static const char *const cases[][2] = {
		{ "", "pools.json:1:" },
		{ "{\"version\": 1,\n\"pools\": [" ONE, "pools.json:2:" },
		{ "{\"version\": 2, \"pools\": [" ONE "]}", "only version 1" },
		{ "{\"version\": 1}", "'pools' is not a list" },
		{ "{\"version\": 1, \"pools\": [" ONE ", 7]}", "pool 2: " },
		{ "{\"version\": 1, \"pools\": [" ONE ", " ONE "]}", "pool 2: it repeats pool 1" },
		{ "{\"version\": 1, \"pools\": [{\"template\": \"a\", \"tenant\": \"t\", \"size\": "
		  "-1}]}",
		  "from 0 to 256" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		_cleanup_buffer_ struct buffer listed = {};
		struct error err;

		cr_assert_eq(read_text(cases[i][0], &listed, &err), -EBADMSG);
		cr_assert(strstr(err.message, cases[i][1]) && !listed.size, "%s", err.message);
	}
}
