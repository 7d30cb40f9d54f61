/* SPDX-License-Identifier: Apache-2.0 */
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "base/reader.h"
#include "tests/unit/audit/fixture.h"

#define SMALL 350 /* three records a segment */
#define LARGE (1 << 20)

TestSuite(audit_log, .init = audit_setup, .fini = audit_teardown);

/* A segment in memory. Record i, counted from 0, is bytes starts[i] to starts[i + 1]. */
struct copy {
	struct buffer bytes;
	size_t starts[16];
	size_t count;
};

static void copy_free(struct copy *copy)
{
	buffer_free(&copy->bytes);
}

#define _cleanup_copy_ _cleanup_(copy_free)

static struct copy copy_of(uint64_t first)
{
	struct copy copy = {};

	assert_ok(file_read(AT_FDCWD, audit_segment_path(first), LARGE, &copy.bytes));
	for (size_t at = 12; at < copy.bytes.size; copy.count++) {
		struct reader prefix = reader_of(copy.bytes.data + at, 4);

		at += reader_number(&prefix, 4) + FRAME_OVERHEAD;
		copy.starts[copy.count] = at;
	}
	copy.count--;
	return copy;
}

static void put_back(uint64_t first, const struct copy *copy)
{
	audit_write_file(audit_segment_path(first), copy->bytes.data, copy->bytes.size);
}

static void assert_first_bad(uint64_t record)
{
	struct audit_outcome outcome = audit_verify();

	cr_assert_eq(outcome.result, -EBADMSG);
	cr_assert_eq(outcome.good_records + 1, record, "%s", audit_error.message);
}

Test(audit_log, chains_continue_across_segments_and_restarts)
{
	for (uint64_t round = 0, total = 0; round < 8; total += round++) {
		audit_fill_log(round, SMALL);
		audit_assert_intact(total + round);
	}
}

Test(audit_log, every_changed_byte_is_found_and_its_record_named)
{
	static const uint8_t masks[] = { 0x01, 0x80, 0xff, 0 /* makes the byte zero */ };

	audit_fill_log(9, SMALL);
	for (uint64_t first = 1; first <= 7; first += 3) {
		_cleanup_copy_ struct copy copy = copy_of(first);

		cr_assert_eq(copy.count, 3);
		for (size_t at = 0, record = 0; at < copy.bytes.size; at++) {
			char original = copy.bytes.data[at];

			record += at == copy.starts[record + 1];
			for (size_t i = 0; i < ARRAY_SIZE(masks); i++) {
				struct audit_outcome outcome;

				copy.bytes.data[at] = (char)(masks[i] ? original ^ masks[i] : 0);
				if (copy.bytes.data[at] == original)
					continue;
				put_back(first, &copy);
				outcome = audit_verify();
				if (outcome.result != -EBADMSG ||
				    outcome.good_records + 1 != first + record)
					cr_assert_fail("segment %lu, byte %zu", first, at);
			}
			copy.bytes.data[at] = original;
		}
		put_back(first, &copy);
	}
	audit_assert_intact(9);
}

static void rearrange(uint64_t first, const struct copy *copy, const char *order)
{
	_cleanup_buffer_ struct buffer out = {};

	buffer_append(&out, copy->bytes.data, copy->starts[0]);
	for (; *order; order++) {
		const size_t *start = &copy->starts[*order - '0'];

		buffer_append(&out, copy->bytes.data + start[0], start[1] - start[0]);
	}
	audit_write_file(audit_segment_path(first), out.data, out.size);
}

Test(audit_log, removed_swapped_and_repeated_records)
{
	static const struct {
		const char *order;
		uint64_t first_bad;
	} cases[] = { { "12", 4 },  { "02", 5 },  { "01", 6 },   { "", 4 },
		      { "102", 4 }, { "021", 5 }, { "0012", 5 }, { "0122", 7 } };
	_cleanup_copy_ struct copy copy = (audit_fill_log(9, SMALL), copy_of(4));

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		rearrange(4, &copy, cases[i].order);
		assert_first_bad(cases[i].first_bad);
	}
	rearrange(4, &copy, "012");
	audit_assert_intact(9);
}

Test(audit_log, removed_swapped_repeated_and_cut_segments)
{
	_cleanup_copy_ struct copy one = (audit_fill_log(9, SMALL), copy_of(1));
	_cleanup_copy_ struct copy two = copy_of(4);

	unlink(audit_segment_path(1));
	assert_first_bad(1);
	put_back(1, &two);
	put_back(4, &one);
	assert_first_bad(1);
	put_back(1, &one);
	assert_first_bad(4);
	unlink(audit_segment_path(4));
	assert_first_bad(4);
	audit_write_file(audit_segment_path(4), two.bytes.data, two.bytes.size - 1);
	assert_first_bad(6);
	put_back(4, &two);
	put_back(5, &two);
	assert_first_bad(7);
	unlink(audit_segment_path(5));
	put_back(10, &two);
	assert_first_bad(10);
	unlink(audit_segment_path(10));
	audit_assert_intact(9);
}

Test(audit_log, a_forged_record_with_a_good_hash_breaks_the_next_link)
{
	_cleanup_copy_ struct copy copy = (audit_fill_log(9, SMALL), copy_of(4));

	for (size_t i = 0; i < 3; i++) {
		_cleanup_copy_ struct copy forged = copy_of(4);
		uint8_t *payload =
			(uint8_t *)forged.bytes.data + copy.starts[i] + FRAME_PREFIX_SIZE;
		size_t size = copy.starts[i + 1] - copy.starts[i] - FRAME_OVERHEAD;

		payload[size - 1] ^= 0x40;
		frame_seal(payload, size, HASH_LEAF);
		put_back(4, &forged);
		assert_first_bad(5 + i);
		put_back(4, &copy);
	}
}

Test(audit_log, a_broken_tenant_chain_is_found)
{
	_cleanup_copy_ struct copy copy = (audit_fill_log(3, LARGE), copy_of(1));

	struct chain forgetful = { .head.sequence = 3 };

	memcpy(&forgetful.head.hash, copy.bytes.data + copy.bytes.size - HASH_SIZE, HASH_SIZE);
	audit_forge(&forgetful, audit_event("box", "new", 1), &copy.bytes);
	audit_forge(&forgetful, audit_event("box", "blue", 1), &copy.bytes);
	chain_free(&forgetful);
	put_back(1, &copy);
	assert_first_bad(5);
	cr_assert(strstr(audit_error.message, "tenant"));
}

static void assert_torn_then_repaired(size_t torn_size)
{
	struct audit_outcome outcome = audit_verify();
	_cleanup_buffer_ struct buffer repaired = {};

	cr_assert(outcome.result == 0 && outcome.good_records == 2 &&
	          outcome.torn_size == torn_size);
	audit_fill_log(0, LARGE);
	audit_assert_intact(3);
	file_read(AT_FDCWD, audit_segment_path(1), LARGE, &repaired);
	cr_assert(memmem(repaired.data, repaired.size, "repair", 6));
}

Test(audit_log, a_tail_torn_at_any_byte_is_repaired_and_recorded)
{
	_cleanup_copy_ struct copy copy = (audit_fill_log(3, LARGE), copy_of(1));
	size_t last = copy.starts[2], size = copy.bytes.size;

	for (size_t end = last + 1; end < size; end++) {
		audit_write_file(audit_segment_path(1), copy.bytes.data, end);
		assert_torn_then_repaired(end - last);
	}
	/* A power cut: the size is there, the data is not. The hash may end in a zero itself. */
	for (size_t end = last; end < size - 4; end++) {
		audit_write_file(audit_segment_path(1), copy.bytes.data, end);
		assert_ok(truncate(audit_segment_path(1), size + 500));
		assert_torn_then_repaired(size + 500 - last);
	}
}

Test(audit_log, damage_is_neither_continued_nor_cut_off)
{
	_cleanup_copy_ struct copy copy = (audit_fill_log(3, LARGE), copy_of(1));

	for (size_t at = 0; at < copy.bytes.size; at++) {
		_cleanup_buffer_ struct buffer after = {};
		struct log *log;

		copy.bytes.data[at] ^= 0x10;
		put_back(1, &copy);
		cr_assert_eq(log_open(audit_state, &log, &audit_error), -EBADMSG);
		file_read(AT_FDCWD, audit_segment_path(1), LARGE, &after);
		cr_assert(after.size == copy.bytes.size &&
		          !memcmp(after.data, copy.bytes.data, after.size));
		copy.bytes.data[at] ^= 0x10;
	}
}

Test(audit_log, opening_reads_only_the_newest_segment)
{
	_cleanup_copy_ struct copy copy = (audit_fill_log(7, SMALL), copy_of(4));

	audit_write_file(audit_segment_path(4), "", 0);
	audit_fill_log(5, SMALL);
	assert_first_bad(4);
	put_back(4, &copy);
	audit_assert_intact(12);
}

Test(audit_log, a_full_disk_loses_nothing_that_was_accepted)
{
	struct log *log = audit_open_log(UINT64_MAX);
	uint64_t accepted = 0;

	audit_limit_file_size(1000);
	while (log_append(log, audit_event("box", "", 1), NULL) == 0 && accepted < LARGE)
		accepted++;
	audit_limit_file_size(RLIM_INFINITY);
	cr_assert_lt(accepted, LARGE);
	cr_assert(log_needs_commit(log));
	assert_ok(log_commit(log, &audit_error));
	cr_assert_not(log_needs_commit(log));
	log_close(log);
	audit_assert_intact(accepted);
}

Test(audit_log, there_is_one_writer)
{
	struct log *log = audit_open_log(LARGE), *second;
	int status;

	if (fork() == 0)
		_exit(-log_open(audit_state, &second, NULL));
	wait(&status);
	cr_assert_eq(WEXITSTATUS(status), EBUSY);
	log_close(log);
}

/* Appends, rotates, and now and then dies in the middle of a write and repairs that. */
static void write_restlessly(void)
{
	for (int life = 0; life < 150; life++) {
		_cleanup_close_ int fd = -1;
		struct log_position end;
		struct log *log;

		if (log_open(audit_state, &log, NULL) < 0)
			_exit(1);
		log_set_segment_size(log, 9000);
		for (int i = 0; i < 40; i++)
			if (log_append(log, audit_event("box", "blue", i), NULL) < 0 ||
			    log_commit(log, NULL) < 0)
				_exit(1);
		end = log_committed_position(log);
		log_close(log);
		fd = open(audit_segment_path(end.segment), O_WRONLY | O_APPEND);
		if (write(fd, "\0\0\0\x50\xff\xff\xff\xafpart", 12) != 12)
			_exit(1);
	}
	_exit(0);
}

Test(audit_log, readers_racing_the_writer_raise_no_alarm)
{
	_cleanup_(log_reader_closep) struct log_reader *follower = NULL;
	const struct log_record *record;
	int status, r = 0;
	pid_t writer;

	audit_fill_log(0, LARGE);
	assert_ok(log_reader_open(audit_state, LOG_FROM_FIRST_RECORD, &follower, &audit_error));
	writer = fork();
	if (writer == 0)
		write_restlessly();
	for (bool running = true; running && r == 0;) {
		running = waitpid(writer, &status, WNOHANG) == 0;
		while ((r = log_reader_next(follower, &record, &audit_error)) > 0)
			continue;
	}
	assert_ok(r);
	cr_assert_eq(status, 0);
	cr_assert_eq(follower->chain.head.sequence, 150 * 40 + 149);
}
