/* SPDX-License-Identifier: Apache-2.0 */
#include <criterion/criterion.h>
#include <netinet/in.h>
#include <string.h>

#include "base/message.h"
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

static struct buffer open_frame(const char *path, int error)
{
	Trace__OpenCall call = TRACE__OPEN_CALL__INIT;
	Trace__Result result = TRACE__RESULT__INIT;

	context.cwd = message_bytes("/home/ada/code");
	result.value = 3;
	result.error = error;
	call.context = &context;
	call.result = &result;
	call.path = message_bytes(path);
	return frame(TRACE__TYPE__TYPE_OPEN_CALL, 0, &call.base);
}

static struct buffer connect_frame(sa_family_t family)
{
	struct sockaddr_in peer = { family, htons(443), { htonl(0xc0000201) }, {} };
	Trace__ConnectCall call = TRACE__CONNECT_CALL__INIT;

	call.context = &context;
	call.address = (ProtobufCBinaryData){ sizeof(peer), (uint8_t *)&peer };
	return frame(TRACE__TYPE__TYPE_CONNECT_CALL, 0, &call.base);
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
	cr_assert_eq(feed(open_frame("a", 0)) + feed(open_frame("b", ENOENT)), 0);
	cr_assert_eq(feed(open_frame("..//.ssh/./id", EACCES)), 1);
	cr_assert_str_eq(sensor_record_path(&parser.record), "/home/ada/.ssh/id");
}

Test(sensor, a_descriptors_link_leads_to_what_was_opened_and_a_loop_ends)
{
	feed(exec_frame(0));
	feed(open_frame("../.ssh", 0));
	feed(open_frame("/dev/fd/3/id", EACCES));
	cr_assert_str_eq(sensor_record_path(&parser.record), "/home/ada/.ssh/id");

	feed(open_frame("/dev/fd/3", 0));
	cr_assert_eq(feed(open_frame("/dev/fd/3/id", EACCES)), 1);
}

Test(sensor, only_a_connect_over_ip_is_reported)
{
	struct address expected = address_from_ipv4(htonl(0xc0000201));

	cr_assert_eq(feed(connect_frame(AF_UNIX)), 0);
	cr_assert_eq(feed(connect_frame(AF_INET)), 1);
	cr_assert(address_equal(&parser.record.peer.address, &expected));
	cr_assert_eq(parser.record.peer.port, 443);
}

static struct buffer sample_frame(int kind)
{
	if (kind == 0)
		return exec_frame(0);
	return kind == 1 ? connect_frame(AF_INET) : open_frame("/proc/self/cwd/../.ssh/id", EACCES);
}

Test(sensor, mutated_messages_give_only_sound_records)
{
	unsigned int seed = 3;
	size_t records = 0;

	for (int round = 0; round < 20000; round++) {
		struct buffer message = sample_frame(round % 3);

		for (int changes = 1 + round % 4; changes; changes--)
			message.data[rand_r(&seed) % message.size] = (char)rand_r(&seed);
		buffer_truncate(&message, rand_r(&seed) % (4 * message.size));
		records += feed(message);
	}
	cr_assert_gt(records, 1000);
}
