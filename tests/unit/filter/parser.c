/* SPDX-License-Identifier: Apache-2.0 */
/* bpf/hello.h in user space. */
#include "tests/fuzz/hello_invariants.h"
#include "tests/unit/filter/streams.h"
#include "tests/unit/policy/sample.h"

/* Wherever the stream is split, the parser ends in `error`, or with that one name. */
static void expect_at_every_split(struct bytes stream, enum hello_error error, const char *name)
{
	for (size_t split = 0; split < stream.size; split++) {
		struct hello_parser parser = {};

		hello_read_up_to(&parser, stream.data, split);
		hello_read_up_to(&parser, stream.data, stream.size);
		if (parser.error != error ||
		    (!error && (!parser.hellos || strcmp(parser.name.name, name) != 0)))
			cr_assert_fail("%s, split at %zu: error %d, name '%s'", name, split,
			               parser.error, parser.name.name);
	}
	cr_expect(hello_holds_up(stream.data, stream.size, 1), "%s", name);
}

Test(hello, segments_and_records_may_end_anywhere)
{
	struct bytes message = client_hello_message(
		join(name_extension(TEXT("A.Example.")), padding_extension(9)));

	for (size_t size = 1; size <= message.size; size++)
		expect_at_every_split(records(TLS_HANDSHAKE, message, size), HELLO_FINE,
		                      "a.example");
}

Test(hello, what_a_server_could_read_another_way_is_malformed)
{
	struct bytes name = name_extension(TEXT("a.example")), good = client_hello_with(name);
	struct bytes message = client_hello_message(name), entry = TEXT("\0\0\1a");
	const struct {
		const char *what;
		struct bytes stream;
	} cases[] = {
		{ "two extensions", client_hello_with(join(name, name)) },
		{ "two entries",
		  client_hello_with(join(TEXT("\0\0"), vector(2, vector(2, join(entry, entry))))) },
		{ "a NUL", client_hello_with(name_extension(TEXT("a.example\0.b"))) },
		{ "an empty name", client_hello_with(name_extension(NOTHING)) },
		{ "half an extension", client_hello_with(join(name, TEXT("\0\x15\0"))) },
		{ "more in the record", records(TLS_HANDSHAKE, join(message, message), 16384) },
		{ "an empty record", join(TEXT("\x16\x03\x01\0\0"), good) },
		{ "a record in between",
		  join(records(TLS_HANDSHAKE, slice(message, 0, 9), 9), CHANGE_CIPHER_SPEC) },
		{ "another second name", join(good, client_hello("b.example")) },
		{ "a third hello", join(good, join(good, good)) },
		{ "text after it", join(good, TEXT("GET /")) },
	};

	expect_at_every_split(join(good, join(CHANGE_CIPHER_SPEC, good)), HELLO_FINE, "a.example");
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
		expect_at_every_split(cases[i].stream, HELLO_MALFORMED, cases[i].what);
	expect_at_every_split(TEXT("GET / HTTP/1.1\r\n"), HELLO_NOT_TLS, "HTTP");
	expect_at_every_split(client_hello_with(NOTHING), HELLO_NAMELESS, "no name");
}

Test(hello, limits_are_exact)
{
	struct bytes name = name_extension(TEXT("a.example"));
	size_t room =
		HELLO_SIZE_MAX + 4 - client_hello_message(join(name, padding_extension(0))).size;

	for (size_t over = 0; over <= 1; over++) {
		struct bytes long_name =
			client_hello_with(name_extension(filler(HELLO_NAME_MAX + over)));
		struct bytes large = client_hello_with(join(name, padding_extension(room + over)));

		cr_expect_eq(hello_read(long_name.data, long_name.size, 1400).hellos, !over);
		cr_expect_eq(hello_read(large.data, large.size, 1400).hellos, !over);
	}
}

Test(hello, mutants_read_as_a_plain_parser_reads_them)
{
	struct bytes message = client_hello_message(
		join(join(padding_extension(3), name_extension(TEXT("a.Example"))),
	             padding_extension(0)));
	size_t seen[HELLO_NAMELESS + 1] = {};
	uint64_t seed = 1;

	for (int round = 0; round < 20000; round++) {
		struct bytes stream =
			records(TLS_HANDSHAKE, message, 1 + sample_random(&seed, 300));

		if (sample_random(&seed, 2))
			stream = join(stream,
			              join(records(TLS_APPLICATION_DATA, filler(5), 4), stream));
		for (uint32_t left = sample_random(&seed, 4); left; left--) {
			size_t at = sample_random(&seed, stream.size);
			const uint8_t values[] = { 0, stream.data[at] + 1, stream.data[at] - 1,
				                   sample_random(&seed, 256) };

			stream = with_byte(stream, at, SAMPLE_PICK(&seed, values));
		}
		if (!sample_random(&seed, 8))
			stream.size = sample_random(&seed, stream.size);
		if (!hello_holds_up(stream.data, stream.size, 1 + sample_random(&seed, 64)))
			cr_assert_fail("round %d", round);
		seen[hello_read(stream.data, stream.size, 64).error]++;
	}
	for (size_t i = 0; i < ARRAY_SIZE(seen); i++)
		cr_expect_gt(seen[i], 50, "outcome %zu is hardly tested", i);
}

Test(hello, real_hellos_give_their_names)
{
	struct capture capture;
	size_t count = 0;

	for (; capture_next(&capture); count++)
		expect_at_every_split(capture.stream, *capture.name ? HELLO_FINE : HELLO_NAMELESS,
		                      capture.name);
	cr_expect_gt(count, 0);
}
