/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/audit/packed.h"

#include <endian.h>
#include <inttypes.h>

#include "base/alloc.h"
#include "base/message.h"
#include "base/reader.h"
#include "tests/unit/store/fixture.h"

#define ANY_SIZE (64U << 20)
#define PREAMBLE 12

TestSuite(store_packed, .init = audit_setup, .fini = audit_teardown);

static struct buffer contents(uint64_t first)
{
	struct buffer bytes = {};

	assert_ok(file_read(AT_FDCWD, audit_segment_path(first), ANY_SIZE, &bytes));
	return bytes;
}

static bool is_found(uint64_t first, const void *bytes, size_t size)
{
	audit_write_file(audit_segment_path(first), bytes, size);
	return audit_verify().result == -EBADMSG;
}

/* Where frame `number` starts; the table is frame 0. */
static size_t frame_start(const struct buffer *file, size_t number)
{
	size_t at = PREAMBLE;

	while (number--) {
		struct reader prefix = reader_of(file->data + at, 4);

		at += reader_number(&prefix, 4) + FRAME_OVERHEAD;
	}
	return at;
}

Test(store_packed, it_inflates_to_the_same_bytes_from_any_offset)
{
	_cleanup_(packed_freep) struct packed *packed = NULL;
	_cleanup_buffer_ struct buffer plain = {}, small = {};
	_cleanup_close_ int fd = -1;

	store_test_fill(500, 12, ANY_SIZE);
	plain = contents(1);
	assert_ok(store_test_tidy());
	small = contents(1);
	cr_assert_lt(small.size, plain.size / 2);
	audit_assert_intact(500);

	fd = open(audit_segment_path(1), O_RDONLY);
	cr_assert_eq(packed_open(fd, &packed), 1);
	for (size_t offset = 0; offset < plain.size; offset += 9973) {
		_cleanup_buffer_ struct buffer part = {};

		while (packed_read(packed, offset + part.size, &part) > 0)
			continue;
		cr_assert_eq(part.size, plain.size - offset);
		cr_assert_eq(memcmp(part.data, plain.data + offset, part.size), 0);
	}
}

Test(store_packed, a_record_larger_than_a_block)
{
	_cleanup_free_ char *task = xcalloc(3 * PACKED_BLOCK_MAX, 1);
	struct log *log = audit_open_log(1);
	Corpoclaw__Event *event = audit_event("box", "t", 1);

	event->task = memset(task, 'x', 3 * PACKED_BLOCK_MAX - 1);
	assert_ok(log_append(log, event, &audit_error) ?: log_rotate(log, &audit_error));
	log_close(log);
	assert_ok(store_test_tidy());
	cr_assert_eq(store_test_query((struct log_filter){ .task = task }).count, 1);
}

Test(store_packed, every_changed_byte_and_every_cut_is_found)
{
	_cleanup_buffer_ struct buffer file = {};

	store_test_fill(2, 12, ANY_SIZE);
	assert_ok(store_test_tidy());
	file = contents(1);
	for (size_t at = 0; at < file.size; at++) {
		const uint8_t was = file.data[at];
		const uint8_t others[] = { was ^ 1, was ^ 0x80, was ? 0 : 0xff };

		for (size_t i = 0; i < ARRAY_SIZE(others); i++) {
			file.data[at] = (char)others[i];
			if (!is_found(1, file.data, file.size))
				cr_assert_fail("byte %zu as %u", at, others[i]);
		}
		file.data[at] = (char)was;
		if (!is_found(1, file.data, at))
			cr_assert_fail("a cut at %zu", at);
	}
	cr_assert(is_found(1, file.data, file.size + 1), "a byte more");
	cr_assert_not(is_found(1, file.data, file.size));
}

Test(store_packed, removed_swapped_and_repeated_blocks_are_found)
{
	static const char *const orders[] = {
		"0124", "0123", "01324", "012334", "012344", "02134"
	};
	_cleanup_buffer_ struct buffer file = {};

	store_test_fill(200, 12, ANY_SIZE);
	assert_ok(store_test_tidy());
	file = contents(1);
	cr_assert_eq(frame_start(&file, 5), file.size);
	/* The second time, the table is made to fit. */
	for (size_t round = 0; round < 2 * ARRAY_SIZE(orders); round++) {
		_cleanup_buffer_ struct buffer changed = {}, table = {}, blocks = {};
		const char *entries = file.data + PREAMBLE + FRAME_PREFIX_SIZE;

		for (const char *digit = orders[round / 2] + 1; *digit; digit++) {
			size_t number = *digit - '0', start = frame_start(&file, number);

			buffer_append(&table, entries + 8 * (number - 1), 8);
			buffer_append(&blocks, file.data + start,
			              frame_start(&file, number + 1) - start);
		}
		buffer_append(&changed, file.data, round % 2 ? PREAMBLE : frame_start(&file, 1));
		if (round % 2)
			frame_put(&changed, HASH_BLOCK_TABLE, table.data, table.size);
		buffer_append(&changed, blocks.data, blocks.size);
		cr_assert(is_found(1, changed.data, changed.size), "round %zu", round);
	}
}

Test(store_packed, removed_swapped_and_repeated_segments_are_found)
{
	struct buffer files[3];

	store_test_fill(3, 12, 1);
	assert_ok(store_test_tidy());
	for (size_t i = 0; i < 3; i++)
		files[i] = contents(i + 1);
	for (size_t i = 0; i < 3; i++) {
		cr_assert(is_found(i + 1, files[(i + 1) % 3].data, files[(i + 1) % 3].size));
		unlink(audit_segment_path(i + 1));
		cr_assert_eq(audit_verify().result, -EBADMSG);
		cr_assert_eq(audit_verify().good_records, i);
		cr_assert_not(is_found(i + 1, files[i].data, files[i].size));
	}
	for (size_t i = 0; i < 3; i++)
		buffer_free(&files[i]);

	unlink(audit_segment_path(4));
	cr_assert_eq(audit_verify().result, -EBADMSG, "a compressed segment is never the last");
	cr_assert_eq(log_open(audit_state, &(struct log *){ NULL }, &audit_error), -EBADMSG);
}

Test(store_packed, a_block_inflates_no_further_than_its_table_says)
{
	static const uint32_t claims[] = { 100, PACKED_BLOCK_MAX + 1, UINT32_MAX };
	_cleanup_buffer_ struct buffer file = {};

	store_test_fill(20, 12, ANY_SIZE);
	assert_ok(store_test_tidy());
	file = contents(1);
	for (size_t i = 0; i < ARRAY_SIZE(claims); i++) {
		uint8_t *table = (uint8_t *)file.data + PREAMBLE + FRAME_PREFIX_SIZE;

		memcpy(table + 8, &(uint32_t){ htobe32(claims[i]) }, 4);
		frame_seal(table, 16, HASH_BLOCK_TABLE);
		cr_assert(is_found(1, file.data, file.size));
	}
}

Test(store_packed, a_damaged_segment_is_left_as_it_is)
{
	_cleanup_buffer_ struct buffer before = {}, after = {}, next = {};

	store_test_fill(2, 12, 1);
	before = contents(2);
	before.data[before.size - 50] ^= 1;
	audit_write_file(audit_segment_path(2), before.data, before.size);
	cr_assert_eq(store_test_tidy(), -EBADMSG);
	after = contents(2);
	next = contents(1);
	cr_assert_eq(memcmp(before.data, after.data, before.size), 0);
	cr_assert_eq(memcmp(next.data, PACKED_MAGIC, strlen(PACKED_MAGIC)), 0);
}

Test(store_packed, a_draft_that_a_crash_left_is_ignored_and_removed)
{
	_cleanup_free_ char *draft = xasprintf("%s.77.new", audit_segment_path(1));

	store_test_fill(2, 12, 1);
	audit_write_file(draft, PACKED_MAGIC, strlen(PACKED_MAGIC));
	audit_assert_intact(2);
	assert_ok(store_test_tidy());
	cr_assert_eq(access(draft, F_OK), -1);
}

Test(store_packed, a_saved_position_survives_compression_and_expiry)
{
	struct log *log = audit_open_log(1000);
	struct log_position position = {};
	uint64_t found;

	for (uint64_t i = 1; i <= 20; i++) {
		Corpoclaw__Event *event = audit_event(i <= 3 ? "early" : "late", "t", i);

		event->sandbox_sequence = i;
		assert_ok(log_append(log, event, &audit_error) ?: log_commit(log, &audit_error));
		if (i == 3)
			position = log_committed_position(log);
	}
	assert_ok(store_test_tidy());
	for (int round = 0; round < 2; round++) {
		assert_ok(log_find_last_event(log, position, "early", &found, &audit_error));
		cr_assert_eq(found, 0);
		assert_ok(log_find_last_event(log, position, "late", &found, &audit_error));
		cr_assert_eq(found, 20);
		store_test_expire(15);
	}
	log_close(log);
}

Test(store_packed, a_reader_goes_on_while_segments_are_replaced)
{
	_cleanup_(log_reader_closep) struct log_reader *reader = NULL;
	const struct log_record *record;
	uint64_t count = 0;
	int r;

	store_test_fill(600, 12, 100000);
	assert_ok(log_reader_open(audit_state, LOG_FROM_FIRST_RECORD, &reader, &audit_error));
	while ((r = log_reader_next(reader, &record, &audit_error)) > 0) {
		if (++count == 5)
			assert_ok(store_test_tidy());
		if (count == 100)
			store_test_erase(1, 350); /* as far as a crash let it get */
		if (count == 300)
			store_test_erase(1, 599);
		if (count >= 599)
			cr_assert_eq(log_record_lacks_personal(record), count == 599);
	}
	assert_ok(r);
	cr_assert_eq(count, 600);
}

Test(store_packed, a_reader_that_retention_overtakes_says_so_and_goes_on)
{
	_cleanup_(log_reader_closep) struct log_reader *reader = NULL;
	const struct log_record *record;

	store_test_fill(6, 12, 1);
	assert_ok(log_reader_open(audit_state, LOG_FROM_OLDEST_SEGMENT, &reader, &audit_error));
	cr_assert_eq(log_reader_next(reader, &record, &audit_error), 1);
	store_test_expire(4);
	cr_assert_eq(log_reader_next(reader, &record, &audit_error), -ESTALE);
	cr_assert_str_eq(audit_error.message, "records 2 to 3 expired before they were read");
	cr_assert_eq(log_reader_next(reader, &record, &audit_error), 1);
	cr_assert_eq(record->fields.sequence, 4);

	/* With an older one still there, it was no expiry. */
	unlink(audit_segment_path(5));
	cr_assert_lt(log_reader_next(reader, &record, &audit_error), 0);
	cr_assert_null(strstr(audit_error.message, "expired"));
}
