/* SPDX-License-Identifier: Apache-2.0 */
#include <criterion/criterion.h>
#include <string.h>

#include "agent/api/channel.h"
#include "schemas/gvisor.pb-c.h"
#include "tests/fuzz/sensor_invariants.h"

static struct gvisor_parser parser;
static Trace__Context context = TRACE__CONTEXT__INIT;

static struct buffer frame(uint8_t type, uint8_t dropped, const ProtobufCMessage *message)
{
	struct buffer out = {};

	buffer_append(&out, (uint8_t[]){ 8, 0, type, 0, dropped, 0, 0, 0 }, 8);
	message_pack(message, &out);
	return out;
}

static struct buffer exec_frame(uint8_t dropped)
{
	ProtobufCBinaryData argv[] = { message_bytes("make"), message_bytes("all") };
	Trace__Exec exec = TRACE__EXEC__INIT;

	context.pid = 7;
	exec.context = &context;
	exec.path = message_bytes("/usr/bin/make");
	exec.argv = argv;
	exec.n_argv = ARRAY_SIZE(argv);
	return frame(TRACE__TYPE__TYPE_EXEC, dropped, &exec.base);
}

static struct buffer open_frame(int error)
{
	Trace__OpenCall call = TRACE__OPEN_CALL__INIT;
	Trace__Result result = TRACE__RESULT__INIT;

	context.cwd = message_bytes("/home/ada/code");
	result.error = error;
	call.context = &context;
	call.result = &result;
	call.path = message_bytes("..//.ssh/./id");
	return frame(TRACE__TYPE__TYPE_OPEN_CALL, 0, &call.base);
}

static size_t feed(struct buffer message)
{
	size_t count = feed_sensor(&parser, message.data, message.size);

	buffer_free(&message);
	return count;
}

Test(sensor, an_exec_becomes_a_record_and_the_sinks_drops_a_loss)
{
	cr_assert_eq(feed(exec_frame(0)), 1);
	cr_assert_str_eq(sensor_record_path(&parser.record), "/usr/bin/make");
	cr_assert_str_eq(parser.record.call.event.process.name, "make");
	cr_assert_eq(feed(exec_frame(5)), 2);
	cr_assert_eq(feed(exec_frame(5)), 1);
}

Test(sensor, only_a_refused_open_is_reported_and_by_its_plain_path)
{
	cr_assert_eq(feed(open_frame(0)) + feed(open_frame(ENOENT)), 0);
	cr_assert_eq(feed(open_frame(EACCES)), 1);
	cr_assert_str_eq(sensor_record_path(&parser.record), "/home/ada/.ssh/id");
}

Test(sensor, mutated_messages_give_only_sound_records)
{
	unsigned int seed = 3;
	size_t records = 0;

	for (int round = 0; round < 20000; round++) {
		struct buffer message = round % 2 ? exec_frame(0) : open_frame(EACCES);

		for (int changes = 1 + round % 4; changes; changes--)
			message.data[rand_r(&seed) % message.size] = (char)rand_r(&seed);
		buffer_truncate(&message, rand_r(&seed) % (4 * message.size));
		records += feed(message);
	}
	cr_assert_gt(records, 1000);
}
