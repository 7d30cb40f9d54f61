/* SPDX-License-Identifier: Apache-2.0 */
#include <arpa/inet.h>
#include <criterion/criterion.h>

#include "base/clock.h"
#include "base/message.h"
#include "schemas/guest_sensor.pb-c.h"
#include "tests/fuzz/guest_stream_invariants.h"

#define BYTES(text) (text), sizeof(text) - 1

/* As the first release wrote them. A template may hold that sensor, so these never change. */
#define HELLO "\0\0\0\x02\x08\x01"
#define HEARTBEAT "\0\0\0\x02\x10\x00"
#define END "\0\0\0\x02\x18\x00"
#define LOST_3 "\0\0\0\x02\x20\x03"
#define EXEC_CAT                                             \
	"\0\0\0\x26\x2a\x24\x0a\x09\x08\x07\x10\x06\x1a\x03" \
	"cat"                                                \
	"\x12\x06\x08\x06\x1a\x02"                           \
	"sh"                                                 \
	"\x1a\x08/bin/cat\x22\x05"                           \
	"cat\0\0"
#define KILLED_OPENING "\0\0\0\x0e\x32\x0c\x18\x05\x28\x01\x32\x06/a/key"
#define AUTOLOAD "\0\0\0\x0e\x3a\x0c\x10\x03\x1a\x08net-pf-4"
#define OF_A_LATER_RELEASE "\0\0\0\x03\xf8\x07\x01"

static size_t counts[SENSOR_GARBLED + 1];
static struct sensor_record last[SENSOR_GARBLED + 1];
static uint64_t lost;

static void tally(_unused_ void *context, const struct sensor_record *record)
{
	cr_assert(sensor_record_is_sound(record, sensor_record_size(record)));
	counts[record->type]++;
	memcpy(&last[record->type], record, sensor_record_size(record));
	lost += record->type == SENSOR_LOSS ? record->detail : 0;
}

static struct guest_parser parser = { .emit = tally };

Test(guest_stream, the_first_releases_records_are_read)
{
	const struct exec_report *exec = &last[SENSOR_EXEC].call;
	const struct kernel_event *refusal = &last[SENSOR_FILE_REFUSED].call.event;

	guest_stream_take(
		&parser,
		BYTES(HELLO EXEC_CAT OF_A_LATER_RELEASE LOST_3 AUTOLOAD KILLED_OPENING END), 1);

	cr_expect(exec->event.process.pid == 7 && exec->event.process.parent_pid == 6);
	cr_expect(exec->lineage_count == 1 && exec->arguments_size == sizeof("cat\0") &&
	          !exec->arguments_cut);
	cr_expect_str_eq(sensor_record_path(&last[SENSOR_EXEC]), "/bin/cat");
	cr_expect(refusal->type == EVENT_FILE_OPEN && refusal->action == ACTION_KILL &&
	          refusal->rule == 5);
	cr_expect_str_eq(sensor_record_path(&last[SENSOR_FILE_REFUSED]), "/a/key");
	cr_expect_str_eq(sensor_record_path(&last[SENSOR_AUTOLOAD]), "net-pf-4");
	cr_expect(lost == 3 && counts[SENSOR_FAREWELL] == 1 && !counts[SENSOR_GARBLED]);
}

Test(guest_stream, what_no_sensor_sends_ends_the_stream)
{
	static const struct {
		const char *data;
		size_t size;
	} streams[] = {
		{ BYTES(HEARTBEAT) },
		{ BYTES(HELLO HELLO) },
		{ BYTES("\0\0\0\x02\x08\x02") },
		{ BYTES(HELLO END HEARTBEAT) },
		{ BYTES(HELLO "\0\0\0\x01\xff") },
		{ BYTES(HELLO "\0\0\x80\x01") },
	};

	for (size_t i = 0; i < ARRAY_SIZE(streams); i++) {
		_cleanup_(guest_stream_free) struct guest_parser fresh = { .emit = tally };

		guest_stream_take(&fresh, streams[i].data, streams[i].size, 1);
		guest_stream_take(&fresh, BYTES(EXEC_CAT), 1);
		cr_expect(counts[SENSOR_GARBLED] == i + 1 && !counts[SENSOR_EXEC], "stream %zu", i);
	}
}

Test(guest_stream, a_record_that_never_ends_is_no_sign_of_life)
{
	guest_stream_take(&parser, BYTES(HELLO "\0\0\x10\0"), 1);
	for (uint64_t second = 1; second < 100; second++)
		guest_stream_take(&parser, "x", 1, second * NS_PER_SECOND);

	cr_expect_eq(counts[SENSOR_HEARTBEAT], 1);
}

Test(guest_stream, a_flood_is_bounded_and_counted_exactly)
{
	const size_t rounds = 30000, reports = 1000 / GUEST_REPORT_MS + 2;

	guest_stream_take(&parser, BYTES(HELLO), 1);
	for (size_t i = 0; i < rounds; i++)
		guest_stream_take(&parser, BYTES(EXEC_CAT LOST_3 HEARTBEAT),
		                  1 + i * NS_PER_SECOND / rounds);
	guest_stream_take(&parser, BYTES(KILLED_OPENING), NS_PER_SECOND);
	guest_stream_finish(&parser);

	cr_expect_geq(counts[SENSOR_EXEC], GUEST_EXECS_AT_ONCE);
	cr_expect_leq(counts[SENSOR_EXEC], GUEST_EXECS_AT_ONCE + GUEST_EXECS_PER_SECOND);
	cr_expect_eq(counts[SENSOR_EXEC] + lost, 4 * rounds);
	cr_expect(counts[SENSOR_LOSS] <= reports && counts[SENSOR_HEARTBEAT] <= reports);
	cr_expect_eq(counts[SENSOR_FILE_REFUSED], 1);
}

Test(guest_stream, the_largest_exec_is_cut_to_fit)
{
	static uint8_t text[GUEST_RECORD_MAX / 3];
	Guest__Process ancestor = GUEST__PROCESS__INIT, *lineage[4 * LINEAGE_MAX];
	Guest__Record record = GUEST__RECORD__INIT;
	_cleanup_buffer_ struct buffer packed = {};
	Guest__Exec exec = GUEST__EXEC__INIT;

	memset(text, 'x', sizeof(text));
	ancestor.name = (ProtobufCBinaryData){ 40, text };
	for (; exec.n_lineage < ARRAY_SIZE(lineage); exec.n_lineage++)
		lineage[exec.n_lineage] = &ancestor;
	exec.lineage = lineage;
	exec.path = exec.arguments = (ProtobufCBinaryData){ sizeof(text), text };
	record.type_case = GUEST__RECORD__TYPE_EXEC;
	record.exec = &exec;
	buffer_append(&packed, BYTES(HELLO));
	buffer_append(&packed, &(uint32_t){ htonl(guest__record__get_packed_size(&record)) },
	              sizeof(uint32_t));
	message_pack(&record.base, &packed);
	guest_stream_take(&parser, packed.data, packed.size, 1);

	cr_expect(last[SENSOR_EXEC].call.arguments_cut &&
	          last[SENSOR_EXEC].call.lineage_count == LINEAGE_MAX);
}

Test(guest_stream, mutated_streams_give_the_same_sound_records_however_they_are_cut)
{
	unsigned int seed = 5;
	size_t with_events = 0;

	for (int round = 0; round < 3000; round++) {
		char stream[] =
			HELLO EXEC_CAT LOST_3 AUTOLOAD KILLED_OPENING EXEC_CAT HEARTBEAT END;

		for (int changes = round % 4; changes; changes--)
			stream[rand_r(&seed) % sizeof(stream)] = (char)rand_r(&seed);
		with_events +=
			check_guest_stream(stream, sizeof(stream) - 1, 1 + rand_r(&seed) % 40) >
			4 * offsetof(struct sensor_record, call.data);
	}
	cr_expect_gt(with_events, 1000);
}
